#pragma once

#include "trace/reader.h"
#include "trace/writer.h"

/* Into a new trace, with the same ids. False with errno set on failure. */
bool mt_copy_definitions(const mt_reader *reader, mt_writer *writer);

/* Writes a new trace of the first so many events, not counting measurements, which ends as a detached one
 * does. */
bool mt_copy_start(const mt_reader *reader, uint64_t events, const char *path);

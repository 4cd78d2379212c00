/* A copy of every definition, for a process that may write several traces. Ids are cached all over, by
 * threads that nobody can stop, so they must outlast a trace: each new one begins with the old definitions.
 * Not thread-safe. */
#pragma once

#include "trace/writer.h"

#include <stddef.h>

/* False with errno set on failure. */
bool mt_journal_add(const mt_record *definition);
bool mt_journal_write(mt_writer *writer);

size_t mt_journal_size(void);

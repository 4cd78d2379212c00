/* A trace of a test's own. Criterion runs each test in its own process. */
#pragma once

#include "trace/reader.h"
#include "trace/writer.h"

const char *scratch_path(void);
const char *other_scratch_path(void);
void remove_scratch(void);

mt_reader *open_trace(const char *file);
void append(mt_writer *writer, mt_record record);

/* The same numbers on every run. */
uint64_t next_random(void);

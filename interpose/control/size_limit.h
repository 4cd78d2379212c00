/* Keeps a trace under MEMTRACE_MAX_SIZE, by abridging it whenever it nears that. The recorder's lock
 * serialises calls. */
#pragma once

#include <stdint.h>

#define MT_DRAFT_SUFFIX ".abridged"

/* Reads the variable, and warns once if it is wrong. */
uint64_t mt_read_cap(void);

/* For a process that is ending with no exit handlers. Needs no lock, and a signal handler may call it. */
void mt_discard_draft(void);

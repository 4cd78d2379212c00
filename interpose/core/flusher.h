/* Where the trace's filesystem cannot map, a thread writes out what the job has buffered, so that no event
 * makes a system call under the allocator's lock. The recorder's lock serialises all calls but the wait. */
#pragma once

#include "trace/writer.h"

/* These do nothing for a writer that is mapped. */
void mt_start_flusher(mt_writer *writer);
void mt_wake_flusher(void);
void mt_stop_flusher(void); /* flushes */

/* Waits, for a second at most, until all that has been appended is in the file. For a process that may be
 * about to end with no exit handlers. A signal handler may call it. */
void mt_await_flusher(void);

/* In a forked child. */
void mt_abandon_flusher(void);

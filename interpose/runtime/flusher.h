/* The thread that does the writer's slow work, so that the job does none of it under the allocator's lock. It
 * compresses sealed chunks, and starts with the first of them, so a short process has no such thread. Where
 * the filesystem cannot map, it starts at once and also writes out what the job has buffered. The recorder's
 * lock serialises all calls but the wait. */
#pragma once

#include "trace/writer.h"

void mt_start_flusher(mt_writer *opened);
void mt_wake_flusher(void); /* after each use of the writer */
void mt_stop_flusher(void); /* flushes */

/* Waits, for a second at most, until all that has been appended is in the file. For a process that may be
 * about to end with no exit handlers. A signal handler may call it. */
void mt_await_flusher(void);

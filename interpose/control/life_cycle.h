/* Loading only settles where the run will go. Recording begins with the first CUDA context, request to CUDA
 * or CPU tensor of some size, so a shell or a launcher writes nothing, and ends at exit. A dormant process
 * only listens for `memtrace attach`. A forked child starts a trace of its own.
 */
#pragma once

/* For a process that asks to be recorded, and so is no mere worker and can use CUDA. Begins its own trace
 * unless it is dormant. NULL if it has none. */
const char *mt_own_trace(void);

/* For the start and the end of an attach. */
void mt_wake(void);
void mt_sleep_again(void);

/* Loading only settles where the run will go. Recording begins with the first CUDA context, request to CUDA
 * or CPU tensor of some size, so a shell or a launcher writes nothing, and ends at exit. A dormant process
 * only listens for `memtrace attach`. A forked child starts a trace of its own.
 *
 * The functions that begin something are cheap after the first call, and keep errno. Call them outside a
 * guard. */
#pragma once

#include <stdbool.h>

void mt_begin_on_host(void);
void mt_begin_on_gpu(void);

/* For a process that asks to be recorded, and so is no mere worker and can use CUDA. Begins its own trace
 * unless it is dormant. NULL if it has none. */
const char *mt_own_trace(void);

/* False in the forked child of a process that used CUDA. */
bool mt_may_touch_gpu(void);

/* Call at a backward pass, which shows that the process is a rank and not a data loader's worker. */
void mt_begin_training(void);

/* For the end of the script, while it is still safe to allocate. Needs an entered guard. */
void mt_end_training(void);

/* True while a dormant process is not attached to. The busiest hooks look at nothing else then. */
extern _Atomic bool mt_is_asleep;

/* For the start and the end of an attach. */
void mt_wake(void);
void mt_sleep_again(void);

/* Whether the process will probably be dormant. For cuInit, which comes before its rank is final. */
bool mt_sleeps_from_start(void);

/* What the process is to memtrace. control/ decides it, and the hooks read it. */
#pragma once

#include <stdbool.h>

/* True while a dormant process is not attached to. The busiest hooks look at nothing else then. */
extern _Atomic bool mt_is_asleep;

/* True in the forked child of a process that used CUDA. */
extern _Atomic bool mt_has_inherited_gpu;

static inline bool mt_may_touch_gpu(void) {
    return !mt_has_inherited_gpu;
}

/* A worker is a process that was forked, or that multiprocessing started, until it is seen to train. It
 * records its tensors and nothing else: a walk would copy the pages of the model that it shares. */
bool mt_is_worker(void);
bool mt_began_as_worker(void);
void mt_set_worker(bool is_worker);

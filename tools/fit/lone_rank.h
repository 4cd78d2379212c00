/* `fit --world-size`: one process runs as rank 0 of a larger job. vgpu/python/memtrace_vgpu/fit/world.py
 * stands in for the other ranks. */
#pragma once

#include "tools/fit/dry_run.h"

enum { MT_LARGEST_WORLD = 1 << 16 };

/* How many virtual GPUs the rank's machine has. */
int64_t mt_gpus_beside(const mt_dry_run *dry_run);

/* Gives this process the environment that torchrun would, if the dry run has a world size. */
void mt_become_lone_rank(const mt_dry_run *dry_run);

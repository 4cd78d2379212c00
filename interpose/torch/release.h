/* Which PyTorch the job has, from the version.py of its package. */
#pragma once

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char version[64], folder[PATH_MAX];
} mt_torch_release;

/* Needs neither Python nor the GIL. Leaves the release as it was if there is no such package. */
bool mt_find_torch_release(mt_torch_release *release);

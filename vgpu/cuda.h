/* CUDA's driver, as the virtual one and the libraries above it see it. */
#pragma once

#include "vgpu/api.h"

#include <stdbool.h>

/* The headers declare no visibility, and ours is hidden by default. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* Returns from the calling function unless a driver call succeeds. */
#define VGPU_TRY(call)                                                                                       \
    do {                                                                                                     \
        CUresult result_ = (call);                                                                           \
        if (result_ != CUDA_SUCCESS)                                                                         \
            return result_;                                                                                  \
    } while (0)

/* Runs an idle kernel in the thread's context, which it makes current. Zero on success. The runtime defines
 * it, and so does libraries/static_runtime.c. */
int vgpu_launch(void);

/* Moves on the clock that events read, as a kernel that took so long would. */
VGPU_API void vgpu_skip_time(unsigned milliseconds);

/* For a library: makes a context current, if the thread has none, and gives its device. */
bool vgpu_enter_device(CUdevice *device);

/* Defines a call whose whole work is a kernel. */
#define VGPU_KERNEL(name)                                                                                    \
    VGPU_EXACT(int, name, (void)) {                                                                          \
        return vgpu_launch();                                                                                \
    }

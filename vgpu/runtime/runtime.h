/* What the virtual runtime's files share. The runtime stands on the driver's public calls alone. */
#pragma once

#include "vgpu/cuda.h"

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

/* Turns a driver result into the runtime's, and keeps a failure for cudaGetLastError. */
cudaError_t vgpu_status(CUresult result);

/* Makes the primary context of the thread's device current, as a first runtime call does. */
CUresult vgpu_enter_context(void);

/* A driver call that needs an initialised driver, or a context. */
#define VGPU_AFTER(prepare, call)                                                                            \
    __extension__({                                                                                          \
        CUresult prepared_ = (prepare);                                                                      \
        vgpu_status(prepared_ == CUDA_SUCCESS ? (call) : prepared_);                                         \
    })
#define VGPU_INITIALISED(call) VGPU_AFTER(cuInit(0), call)
#define VGPU_IN_CONTEXT(call) VGPU_AFTER(vgpu_enter_context(), call)

/* The major release of the runtime that the program was built for. */
int vgpu_runtime_major(void);

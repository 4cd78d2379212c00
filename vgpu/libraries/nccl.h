/* NCCL's header is not part of the toolkit, so its few types are repeated here. A communicator is a
 * vgpu_group. Arguments after those that a definition names are left unread. */
#pragma once

#include "vgpu/cuda.h"
#include "vgpu/libraries/exchange.h"

enum {
    NCCL_SUCCESS,
    NCCL_CUDA_ERROR,
    NCCL_SYSTEM_ERROR,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE,
    NCCL_REMOTE_ERROR
};

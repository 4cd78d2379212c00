/* What the virtual NCCL's files share. NCCL's header is not part of the toolkit, so its few types are
 * repeated here. A communicator is a vgpu_group. Arguments after those that a definition names are left
 * unread. */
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

enum { NCCL_SUM, NCCL_PRODUCT, NCCL_MAXIMUM, NCCL_MINIMUM, NCCL_AVERAGE };

size_t vgpu_bytes_of(size_t count, int type);

/* Combines `count` elements of every rank's payload, from `first` on. 8-bit floats, and sums with a factor,
 * leave `out` as it is. */
void vgpu_combine(const vgpu_group *group, void *out, size_t first, size_t count, int type, int reduction);

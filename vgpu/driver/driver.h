/* What the virtual driver's files share. */
#pragma once

#include "vgpu/cuda.h"
#include "vgpu/driver/machine.h"

enum { VGPU_PAGE_SIZE = 2 << 20 };

CUresult vgpu_check_device(CUdevice device);

static inline uint64_t vgpu_round_up(uint64_t bytes, uint64_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

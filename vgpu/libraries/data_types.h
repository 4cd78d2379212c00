/* The element types of CUDA's mathematical libraries. */
#pragma once

#include <library_types.h>

#include <stdbool.h>
#include <stdint.h>

static inline bool vgpu_is_complex(int64_t type) {
    return type == CUDA_C_16F || type == CUDA_C_16BF || type == CUDA_C_32F || type == CUDA_C_64F;
}

static inline int64_t vgpu_element_size(int64_t type) {
    switch (type) {
    case CUDA_R_16F:
    case CUDA_R_16BF:
        return 2;
    case CUDA_R_64F:
    case CUDA_C_32F:
        return 8;
    case CUDA_C_64F:
        return 16;
    default:
        return 4;
    }
}

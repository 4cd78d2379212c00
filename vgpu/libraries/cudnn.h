/* What the virtual cuDNN's files share. cuDNN's header is not part of the toolkit, so the few constants are
 * repeated here. The installed cuDNN still answers for its version, by which PyTorch chooses its attention
 * kernel. */
#pragma once

#include "vgpu/cuda.h"

#include <stdint.h>

enum {
    CUDNN_SUCCESS = 0,
    CUDNN_BAD_PARAMETER = 2000,
    CUDNN_NOT_SUPPORTED = 3000,
    CUDNN_HOST_ALLOCATION_FAILED = 4003
};

enum { CUDNN_FLOAT = 0, CUDNN_DOUBLE = 1, CUDNN_HALF = 2, CUDNN_BFLOAT16 = 9 };
enum { CUDNN_MOST_DIMENSIONS = 8 };

/* An argument that is not read. */
typedef const void *any;

/* For a convolution, the dimensions are batch or output channel, channel, and then space. */
typedef struct {
    int type, dimensions;
    int64_t sizes[CUDNN_MOST_DIMENSIONS], strides[CUDNN_MOST_DIMENSIONS];
} vgpu_tensor;

static inline int64_t vgpu_width_of(int type) {
    return type == CUDNN_DOUBLE ? 8 : type == CUDNN_HALF || type == CUDNN_BFLOAT16 ? 2 : 4;
}

static inline int64_t vgpu_tensor_bytes(const vgpu_tensor *tensor) {
    int64_t bytes = vgpu_width_of(tensor->type);
    for (int i = 0; i < tensor->dimensions; i++)
        bytes *= tensor->sizes[i];
    return bytes;
}

/* A convolution's tensors, or their gradients. */
typedef enum { VGPU_INPUT, VGPU_WEIGHT, VGPU_OUTPUT, VGPU_OPERANDS } vgpu_operand;

/* An estimate of what the fastest engine asks for, to compute `result` from the other two. */
int64_t vgpu_convolution_workspace(const vgpu_tensor operands[VGPU_OPERANDS], vgpu_operand result);

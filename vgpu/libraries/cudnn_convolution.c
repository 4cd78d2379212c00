/* Tensor cores want the channels last, so cuDNN transposes other tensors into its workspace.
 * docs/virtual-gpu.md says which parts of this rule were fitted to published figures. */
#include "vgpu/libraries/cudnn.h"

enum { CHANNEL = 1, SPACE = 2 };

static bool is_pointwise(const vgpu_tensor *weight) {
    for (int i = SPACE; i < weight->dimensions; i++)
        if (weight->sizes[i] != 1)
            return false;
    return true;
}

static bool needs_transposes(const vgpu_tensor operands[VGPU_OPERANDS]) {
    const vgpu_tensor *input = &operands[VGPU_INPUT], *weight = &operands[VGPU_WEIGHT];
    bool is_channels_last = input->strides[CHANNEL] == 1 && operands[VGPU_OUTPUT].strides[CHANNEL] == 1;
    bool is_depthwise = weight->sizes[CHANNEL] == 1 && input->sizes[CHANNEL] > 1;
    return input->type != CUDNN_DOUBLE && !is_channels_last && !is_depthwise && !is_pointwise(weight);
}

int64_t vgpu_convolution_workspace(const vgpu_tensor operands[VGPU_OPERANDS], vgpu_operand result) {
    if (!needs_transposes(operands))
        return 0;
    int64_t bytes = 0;
    for (vgpu_operand each = 0; each < VGPU_OPERANDS; each++)
        if (each != result || operands[each].type != CUDNN_FLOAT) /* fp32 is written where it belongs */
            bytes += vgpu_tensor_bytes(&operands[each]);
    return bytes;
}

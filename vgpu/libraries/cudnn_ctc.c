/* cuDNN's CTC loss. */
#include "vgpu/libraries/cudnn.h"

enum { TIME, BATCH, LONGEST_LABEL = 255 };

/* An estimate: the probabilities, and the forward and backward tables over each label with its blanks. */
static size_t workspace_for(const vgpu_tensor *scores, int64_t label) {
    int64_t table =
        scores->sizes[TIME] * scores->sizes[BATCH] * (2 * label + 1) * vgpu_width_of(scores->type);
    return (size_t)(vgpu_tensor_bytes(scores) + 2 * table);
}

VGPU_API int cudnnGetCTCLossWorkspaceSize(any handle, const vgpu_tensor *scores, any gradients, any labels,
                                          const int *label_lengths, any lengths, int algorithm, any loss,
                                          size_t *bytes) {
    (void)handle, (void)gradients, (void)labels, (void)lengths, (void)algorithm, (void)loss;
    int longest = 0;
    for (int64_t i = 0; i < scores->sizes[BATCH]; i++)
        if (label_lengths[i] > longest)
            longest = label_lengths[i];
    *bytes = workspace_for(scores, longest);
    return CUDNN_SUCCESS;
}

/* Here the lengths stay on the device, so there must be room for the longest that cuDNN takes. */
VGPU_API int cudnnGetCTCLossWorkspaceSize_v8(any handle, int algorithm, any loss, const vgpu_tensor *scores,
                                             any gradients, size_t *bytes) {
    (void)handle, (void)algorithm, (void)loss, (void)gradients;
    *bytes = workspace_for(scores, LONGEST_LABEL);
    return CUDNN_SUCCESS;
}

VGPU_OBJECT(cudnnCreateCTCLossDescriptor, cudnnDestroyCTCLossDescriptor, CUDNN_HOST_ALLOCATION_FAILED)
VGPU_ACCEPTED(cudnnSetCTCLossDescriptorEx)
VGPU_ACCEPTED(cudnnSetCTCLossDescriptor_v8)
VGPU_ACCEPTED(cudnnSetCTCLossDescriptor_v9)
VGPU_KERNEL(cudnnCTCLoss)
VGPU_KERNEL(cudnnCTCLoss_v8)

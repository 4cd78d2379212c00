/* cuDNN's handles, and the operators that have only its older interface. */
#include "vgpu/libraries/cudnn.h"

typedef struct {
    CUstream stream;
} cudnn_handle;

VGPU_OBJECT(cudnnCreate, cudnnDestroy, CUDNN_HOST_ALLOCATION_FAILED)

VGPU_API int cudnnSetStream(cudnn_handle *handle, CUstream stream) {
    handle->stream = stream;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnGetStream(const cudnn_handle *handle, CUstream *stream) {
    *stream = handle->stream;
    return CUDNN_SUCCESS;
}

VGPU_OBJECT(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, CUDNN_HOST_ALLOCATION_FAILED)
_Static_assert(sizeof(vgpu_tensor) <= VGPU_OBJECT_SIZE, "a tensor's descriptor is such an object");

VGPU_API int cudnnSetTensorNdDescriptor(vgpu_tensor *tensor, int type, int dimensions, const int *sizes,
                                        const int *strides) {
    if (dimensions < 0 || dimensions > CUDNN_MOST_DIMENSIONS)
        return CUDNN_BAD_PARAMETER;
    *tensor = (vgpu_tensor){.type = type, .dimensions = dimensions};
    for (int i = 0; i < dimensions; i++) {
        tensor->sizes[i] = sizes[i];
        tensor->strides[i] = strides[i];
    }
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnGetTensorNdDescriptor(const vgpu_tensor *tensor, int room, int *type, int *dimensions,
                                        int *sizes, int *strides) {
    *type = tensor->type;
    *dimensions = tensor->dimensions;
    for (int i = 0; i < tensor->dimensions && i < room; i++) {
        sizes[i] = (int)tensor->sizes[i];
        strides[i] = (int)tensor->strides[i];
    }
    return CUDNN_SUCCESS;
}

/* grid_sample and affine_grid, which have no workspace. */
VGPU_OBJECT(cudnnCreateSpatialTransformerDescriptor, cudnnDestroySpatialTransformerDescriptor,
            CUDNN_HOST_ALLOCATION_FAILED)
VGPU_ACCEPTED(cudnnSetSpatialTransformerNdDescriptor)
VGPU_KERNEL(cudnnSpatialTfGridGeneratorForward)
VGPU_KERNEL(cudnnSpatialTfGridGeneratorBackward)
VGPU_KERNEL(cudnnSpatialTfSamplerForward)
VGPU_KERNEL(cudnnSpatialTfSamplerBackward)

/* Batch normalisation. */
VGPU_KERNEL(cudnnBatchNormalizationForwardInference)
VGPU_KERNEL(cudnnBatchNormalizationForwardTrainingEx)
VGPU_KERNEL(cudnnBatchNormalizationBackwardEx)

VGPU_API int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(any handle, int mode, int operations,
                                                                      any x, any z, any y, any scale,
                                                                      any activation, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)x, (void)z, (void)y, (void)scale, (void)activation;
    *bytes = 0;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnGetBatchNormalizationBackwardExWorkspaceSize(any handle, int mode, int operations, any x,
                                                               any y, any dy, any dz, any dx, any scale,
                                                               any activation, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)x, (void)y, (void)dy, (void)dz, (void)dx, (void)scale,
        (void)activation;
    *bytes = 0;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(any handle, int mode, int operations,
                                                                  any activation, any x, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)activation, (void)x;
    *bytes = 0;
    return CUDNN_SUCCESS;
}

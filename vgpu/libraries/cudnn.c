/* cuDNN's graph API, through which PyTorch runs attention and convolutions. Every workspace is answered as
 * zero, so a peak inside one of these calls is a lower bound. The installed cuDNN still answers for its
 * version, by which PyTorch chooses its attention kernel. cuDNN's header is not part of the toolkit, so the
 * few constants are repeated here. */
#include "vgpu/launch.h"
#include "vgpu/libraries/objects.h"

#include <stdbool.h>
#include <stdint.h>

enum { STATUS_SUCCESS = 0, STATUS_HOST_ALLOCATION_FAILED = 4003, STATUS_NOT_SUPPORTED = 3000 };

enum {
    ENGINEHEUR_RESULTS = 202,
    ENGINECFG_ENGINE = 300,
    ENGINECFG_KNOB_CHOICES = 302,
    ENGINECFG_WORKSPACE_SIZE = 303,
    ENGINECFG_SHARED_MEMORY_USED = 304,
    EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    ENGINE_GLOBAL_INDEX = 1301,
    ENGINE_KNOB_INFO = 1302,
    ENGINE_NUMERICAL_NOTE = 1303,
    ENGINE_BEHAVIOR_NOTE = 1305,
};

typedef struct {
    CUstream stream;
} cudnn_handle;

VGPU_OBJECT(cudnnCreate, cudnnDestroy, STATUS_HOST_ALLOCATION_FAILED)

VGPU_API int cudnnSetStream(cudnn_handle *handle, CUstream stream) {
    handle->stream = stream;
    return STATUS_SUCCESS;
}

VGPU_API int cudnnGetStream(const cudnn_handle *handle, CUstream *stream) {
    *stream = handle->stream;
    return STATUS_SUCCESS;
}

VGPU_API int cudnnBackendCreateDescriptor(int type, void **descriptor) {
    (void)type;
    *descriptor = malloc(1);
    return *descriptor ? STATUS_SUCCESS : STATUS_HOST_ALLOCATION_FAILED;
}

VGPU_API int cudnnBackendDestroyDescriptor(void *descriptor) {
    free(descriptor);
    return STATUS_SUCCESS;
}

/* Every graph has one engine, with no knobs, no notes and no workspace. */
VGPU_API int cudnnBackendGetAttribute(void *descriptor, int attribute, int type, int64_t requested,
                                      int64_t *count, void *elements) {
    (void)descriptor, (void)type;
    int64_t found = 1;
    bool wanted = requested > 0 && elements;
    switch (attribute) {
    case ENGINEHEUR_RESULTS:
    case ENGINECFG_ENGINE:
        break; /* The caller's own descriptor serves as the result. */
    case ENGINECFG_KNOB_CHOICES:
    case ENGINE_KNOB_INFO:
    case ENGINE_NUMERICAL_NOTE:
    case ENGINE_BEHAVIOR_NOTE:
        found = 0;
        break;
    case ENGINECFG_WORKSPACE_SIZE:
    case EXECUTION_PLAN_WORKSPACE_SIZE:
    case ENGINE_GLOBAL_INDEX:
        if (wanted)
            *(int64_t *)elements = 0;
        break;
    case ENGINECFG_SHARED_MEMORY_USED:
        if (wanted)
            *(int32_t *)elements = 0;
        break;
    default:
        vgpu_report_unsupported("cudnnBackendGetAttribute, for this attribute");
        return STATUS_NOT_SUPPORTED;
    }
    if (count)
        *count = found;
    return STATUS_SUCCESS;
}

VGPU_ACCEPTED(cudnnBackendSetAttribute)
VGPU_ACCEPTED(cudnnBackendFinalize)
VGPU_KERNEL(cudnnBackendExecute)

/* Batch normalisation has only the older interface. */
VGPU_OBJECT(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, STATUS_HOST_ALLOCATION_FAILED)
VGPU_ACCEPTED(cudnnSetTensorNdDescriptor)
VGPU_KERNEL(cudnnBatchNormalizationForwardInference)
VGPU_KERNEL(cudnnBatchNormalizationForwardTrainingEx)
VGPU_KERNEL(cudnnBatchNormalizationBackwardEx)

typedef const void *any;

static int needs_nothing(size_t *bytes) {
    *bytes = 0;
    return STATUS_SUCCESS;
}

VGPU_API int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(any handle, int mode, int operations,
                                                                      any x, any z, any y, any scale,
                                                                      any activation, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)x, (void)z, (void)y, (void)scale, (void)activation;
    return needs_nothing(bytes);
}

VGPU_API int cudnnGetBatchNormalizationBackwardExWorkspaceSize(any handle, int mode, int operations, any x,
                                                               any y, any dy, any dz, any dx, any scale,
                                                               any activation, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)x, (void)y, (void)dy, (void)dz, (void)dx, (void)scale,
        (void)activation;
    return needs_nothing(bytes);
}

VGPU_API int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(any handle, int mode, int operations,
                                                                  any activation, any x, size_t *bytes) {
    (void)handle, (void)mode, (void)operations, (void)activation, (void)x;
    return needs_nothing(bytes);
}

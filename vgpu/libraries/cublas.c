/* cuBLAS and cuBLASLt. */
#include "vgpu/cuda.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

#include <string.h>

/* What a handle took for itself on an H200, though the caller gives it a workspace. On other generations
 * that has not been measured, and is part of the estimate for a context. */
static const size_t hopper_buffers[] = {1 << 10, 128 << 10, 64 << 20};
enum { BUFFERS = sizeof hopper_buffers / sizeof *hopper_buffers, HOPPER = 9 };

struct cublasContext {
    CUdeviceptr buffers[BUFFERS];
    cublasMath_t math_mode;
    cublasPointerMode_t pointer_mode;
};

int vgpu_refuse_cublas_call(const char *call) {
    vgpu_report_unsupported(call);
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    for (size_t i = 0; handle && i < BUFFERS && handle->buffers[i]; i++)
        cuMemFree(handle->buffers[i]);
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    CUdevice device;
    int major;
    if (!vgpu_enter_device(&device) ||
        cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = calloc(1, sizeof **handle);
    for (size_t i = 0; *handle && major == HOPPER && i < BUFFERS; i++) {
        if (cuMemAlloc(&(*handle)->buffers[i], hopper_buffers[i]) != CUDA_SUCCESS) {
            cublasDestroy_v2(*handle);
            *handle = NULL;
        }
    }
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

VGPU_OBJECT(cublasLtCreate, cublasLtDestroy, CUBLAS_STATUS_ALLOC_FAILED)
VGPU_OBJECT(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_STATUS_ALLOC_FAILED)
VGPU_OBJECT(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy, CUBLAS_STATUS_ALLOC_FAILED)
VGPU_OBJECT(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUBLAS_STATUS_ALLOC_FAILED)

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->math_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t *mode) {
    *mode = handle->math_mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
    handle->pointer_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t *mode) {
    *mode = handle->pointer_mode;
    return CUBLAS_STATUS_SUCCESS;
}

/* One algorithm, which needs no workspace. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount) {
    (void)lightHandle, (void)operationDesc, (void)Adesc, (void)Bdesc, (void)Cdesc, (void)Ddesc,
        (void)preference;
    if (requestedAlgoCount < 1)
        return CUBLAS_STATUS_INVALID_VALUE;
    memset(heuristicResultsArray, 0, sizeof *heuristicResultsArray);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

VGPU_ACCEPTED(cublasSetStream_v2)
VGPU_ACCEPTED(cublasSetWorkspace_v2)
VGPU_ACCEPTED(cublasSetSmCountTarget)
VGPU_ACCEPTED(cublasLtMatmulDescSetAttribute)
VGPU_ACCEPTED(cublasLtMatmulPreferenceSetAttribute)
VGPU_ACCEPTED(cublasLtMatrixLayoutSetAttribute)

#define IN_EACH_PRECISION(name)                                                                              \
    VGPU_KERNEL(cublasS##name)                                                                               \
    VGPU_KERNEL(cublasD##name)                                                                               \
    VGPU_KERNEL(cublasC##name)                                                                               \
    VGPU_KERNEL(cublasZ##name)

IN_EACH_PRECISION(gemm_v2)
IN_EACH_PRECISION(gemv_v2)
IN_EACH_PRECISION(gemmStridedBatched)
VGPU_KERNEL(cublasSdot_v2)
VGPU_KERNEL(cublasDdot_v2)
VGPU_KERNEL(cublasCdotu_v2)
VGPU_KERNEL(cublasCdotc_v2)
VGPU_KERNEL(cublasZdotu_v2)
VGPU_KERNEL(cublasZdotc_v2)
VGPU_KERNEL(cublasDotEx)
VGPU_KERNEL(cublasSgemmEx)
VGPU_KERNEL(cublasGemmEx)
VGPU_KERNEL(cublasGemmStridedBatchedEx)
VGPU_KERNEL(cublasLtMatmul)

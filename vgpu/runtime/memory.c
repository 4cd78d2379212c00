#include "vgpu/runtime/runtime.h"

#include <string.h>

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    if (!devPtr)
        return vgpu_status(CUDA_ERROR_INVALID_VALUE);
    CUdeviceptr address = 0;
    cudaError_t status = VGPU_IN_CONTEXT(size ? cuMemAlloc(&address, size) : CUDA_SUCCESS);
    *devPtr = (void *)address;
    return status;
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pitchedDevPtr, struct cudaExtent extent) {
    *pitchedDevPtr = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return cudaMallocPitch(&pitchedDevPtr->ptr, &pitchedDevPtr->pitch, extent.width,
                           extent.height * extent.depth);
}

cudaError_t cudaIpcOpenMemHandle(void **devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    return VGPU_IN_CONTEXT(cuIpcOpenMemHandle((CUdeviceptr *)devPtr, same, flags));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    /* Field by field: CUDA 13's struct is longer than the one a CUDA 12 program passes. */
    unsigned type = cudaMemoryTypeUnregistered, is_managed = 0;
    attributes->device = cudaInvalidDeviceId;
    cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)ptr);
    cuPointerGetAttribute(&attributes->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (uintptr_t)ptr);
    cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, (uintptr_t)ptr);
    attributes->type = is_managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
    attributes->devicePointer = type == cudaMemoryTypeUnregistered ? NULL : (void *)ptr;
    attributes->hostPointer = type == cudaMemoryTypeDevice ? NULL : (void *)ptr;
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    (void)kind; /* Addresses are unified, so they tell the direction. */
    return VGPU_IN_CONTEXT(cuMemcpy((uintptr_t)dst, (uintptr_t)src, count));
}

VGPU_SAME_AS(cudaMemcpy, cudaMemcpyAsync);

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice, size_t count,
                                cudaStream_t stream) {
    (void)dstDevice, (void)srcDevice, (void)stream;
    return cudaMemcpy(dst, src, count, cudaMemcpyDefault);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream) {
    (void)stream;
    cudaError_t status = cudaSuccess;
    for (size_t row = 0; row < height && status == cudaSuccess; row++)
        status = cudaMemcpy((char *)dst + row * dpitch, (const char *)src + row * spitch, width, kind);
    return status;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    (void)stream;
    return cudaMemset(devPtr, value, count);
}

VGPU_ACCEPTED(cudaDeviceSetGraphMemAttribute)
VGPU_ACCEPTED(cudaDeviceGraphMemTrim)
VGPU_ACCEPTED(cudaMemPoolSetAccess)

/* Only kernels read a device symbol. */
VGPU_ACCEPTED(cudaMemcpyToSymbol)

/* Managed memory never moves. */
VGPU_ACCEPTED(cudaMemPrefetchAsync)
VGPU_ACCEPTED(cudaMemAdvise)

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

cudaError_t cudaMallocPitch(void **devPtr, size_t *pitch, size_t width, size_t height) {
    return VGPU_IN_CONTEXT(cuMemAllocPitch((CUdeviceptr *)devPtr, pitch, width, height, sizeof(float)));
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pitchedDevPtr, struct cudaExtent extent) {
    *pitchedDevPtr = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return cudaMallocPitch(&pitchedDevPtr->ptr, &pitchedDevPtr->pitch, extent.width,
                           extent.height * extent.depth);
}

cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned flags) {
    return VGPU_IN_CONTEXT(cuMemAllocManaged((CUdeviceptr *)devPtr, size, flags));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *devPtr) {
    return VGPU_IN_CONTEXT(cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)devPtr));
}

cudaError_t cudaIpcOpenMemHandle(void **devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    return VGPU_IN_CONTEXT(cuIpcOpenMemHandle((CUdeviceptr *)devPtr, same, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *devPtr) {
    return VGPU_IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)devPtr));
}

cudaError_t cudaFree(void *devPtr) {
    return VGPU_IN_CONTEXT(devPtr ? cuMemFree((uintptr_t)devPtr) : CUDA_SUCCESS);
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    return VGPU_IN_CONTEXT(cuMemGetInfo(available, total));
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    return VGPU_IN_CONTEXT(cuMemHostAlloc(pHost, size, flags));
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return cudaHostAlloc(ptr, size, 0);
}

cudaError_t cudaFreeHost(void *ptr) {
    return VGPU_IN_CONTEXT(ptr ? cuMemFreeHost(ptr) : CUDA_SUCCESS);
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags) {
    return VGPU_IN_CONTEXT(cuMemHostRegister(ptr, size, flags));
}

cudaError_t cudaHostUnregister(void *ptr) {
    return VGPU_IN_CONTEXT(cuMemHostUnregister(ptr));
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

/* Addresses are unified, so the copy's direction can be ignored. */
static cudaError_t copy(void *to, const void *from, size_t size) {
    return VGPU_IN_CONTEXT(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    (void)kind;
    return copy(dst, src, count);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    (void)kind, (void)stream;
    return copy(dst, src, count);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice, size_t count,
                                cudaStream_t stream) {
    (void)dstDevice, (void)srcDevice, (void)stream;
    return copy(dst, src, count);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream) {
    (void)kind, (void)stream;
    cudaError_t status = cudaSuccess;
    for (size_t row = 0; row < height && status == cudaSuccess; row++)
        status = copy((char *)dst + row * dpitch, (const char *)src + row * spitch, width);
    return status;
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return VGPU_IN_CONTEXT(cuMemsetD8((uintptr_t)devPtr, (unsigned char)value, count));
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    (void)stream;
    return cudaMemset(devPtr, value, count);
}

/* Only kernels read a device symbol. */
VGPU_ACCEPTED(cudaMemcpyToSymbol)

/* Managed memory never moves. */
VGPU_ACCEPTED(cudaMemPrefetchAsync)
VGPU_ACCEPTED(cudaMemAdvise)

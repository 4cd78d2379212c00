/* Stream-ordered allocation. The runtime's attributes and properties are laid out as the driver's. */
#include "vgpu/runtime/runtime.h"

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream) {
    return VGPU_IN_CONTEXT(cuMemAllocAsync((CUdeviceptr *)devPtr, size, hStream));
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool, cudaStream_t stream) {
    return VGPU_IN_CONTEXT(cuMemAllocFromPoolAsync((CUdeviceptr *)ptr, size, memPool, stream));
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
    return VGPU_IN_CONTEXT(devPtr ? cuMemFreeAsync((uintptr_t)devPtr, hStream) : CUDA_SUCCESS);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *memPool, int device) {
    return VGPU_INITIALISED(cuDeviceGetDefaultMemPool(memPool, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *memPool, int device) {
    return VGPU_INITIALISED(cuDeviceGetMemPool(memPool, device));
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t memPool) {
    return vgpu_status(cuDeviceSetMemPool(device, memPool));
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const struct cudaMemPoolProps *poolProps) {
    return VGPU_INITIALISED(cuMemPoolCreate(memPool, (const CUmemPoolProps *)poolProps));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
    return vgpu_status(cuMemPoolDestroy(memPool));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
    return vgpu_status(cuMemPoolTrimTo(memPool, minBytesToKeep));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value) {
    return vgpu_status(cuMemPoolGetAttribute(memPool, (CUmemPool_attribute)attr, value));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value) {
    return vgpu_status(cuMemPoolSetAttribute(memPool, (CUmemPool_attribute)attr, value));
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, enum cudaGraphMemAttributeType attr, void *value) {
    return VGPU_INITIALISED(cuDeviceGetGraphMemAttribute(device, (CUgraphMem_attribute)attr, value));
}

VGPU_ACCEPTED(cudaDeviceSetGraphMemAttribute)
VGPU_ACCEPTED(cudaDeviceGraphMemTrim)
VGPU_ACCEPTED(cudaMemPoolSetAccess)

/* Copies and fills. All work is done when the call returns, so streams do not matter. */
#include "vgpu/driver/address_space.h"
#include "vgpu/driver/contents.h"
#include "vgpu/driver/driver.h"

#include <stdlib.h>
#include <string.h>

/* NULL for a copy so large that it reads back as zeros anyway; see contents.h. */
static void *staging_buffer(size_t size) {
    return size <= VGPU_LARGEST_REAL_COPY ? malloc(size) : NULL;
}

static void copy_within_device(CUdeviceptr to, CUdeviceptr from, size_t size) {
    void *bytes = staging_buffer(size);
    if (bytes)
        vgpu_read_contents(from, bytes, size);
    vgpu_write_contents(to, bytes, size);
    free(bytes);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
    if (ByteCount == 0)
        return CUDA_SUCCESS;
    if (!dst || !src)
        return CUDA_ERROR_INVALID_VALUE;
    bool to_device = vgpu_is_device_address(dst), from_device = vgpu_is_device_address(src);
    if (to_device && from_device)
        copy_within_device(dst, src, ByteCount);
    else if (to_device)
        vgpu_write_contents(dst, (const void *)src, ByteCount);
    else if (from_device)
        vgpu_read_contents(src, (void *)dst, ByteCount);
    else
        memmove((void *)dst, (const void *)src, ByteCount);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
    (void)hStream;
    return cuMemcpy(dst, src, ByteCount);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
    return cuMemcpy(dstDevice, (uintptr_t)srcHost, ByteCount);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    return cuMemcpy((uintptr_t)dstHost, srcDevice, ByteCount);
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
    if (N == 0)
        return CUDA_SUCCESS;
    if (!dstDevice)
        return CUDA_ERROR_INVALID_VALUE;
    if (!vgpu_is_device_address(dstDevice)) {
        memset((void *)dstDevice, uc, N);
        return CUDA_SUCCESS;
    }
    void *bytes = uc ? staging_buffer(N) : NULL;
    vgpu_write_contents(dstDevice, bytes ? memset(bytes, uc, N) : NULL, N);
    free(bytes);
    return CUDA_SUCCESS;
}

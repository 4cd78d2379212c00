/* Kernels, and the calls that nvcc generates to register and launch them. */
#include "vgpu/runtime/runtime.h"

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    (void)stream;
    fn(userData);
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    (void)flags;
    return cudaEventRecord(event, stream);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    (void)func;
    /* Only the fields that every release has: the struct has grown. */
    attr->sharedSizeBytes = attr->constSizeBytes = attr->localSizeBytes = 0;
    attr->cacheModeCA = attr->preferredShmemCarveout = 0;
    cuFuncGetAttribute(&attr->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, NULL);
    cuFuncGetAttribute(&attr->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION, NULL);
    cuFuncGetAttribute(&attr->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION, NULL);
    cuFuncGetAttribute(&attr->maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       NULL);
    return vgpu_status(
        cuFuncGetAttribute(&attr->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, NULL));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func, int blockSize,
                                                          size_t dynamicSMemSize) {
    (void)func;
    return VGPU_IN_CONTEXT(
        cuOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, NULL, blockSize, dynamicSMemSize));
}

VGPU_SAME_AS(cudaOccupancyMaxActiveBlocksPerMultiprocessor,
             cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);

VGPU_EXACT(void **, __cudaRegisterFatBinary, (void)) {
    static void *any_binary;
    return &any_binary;
}

VGPU_EXACT(char, __cudaInitModule, (void)) {
    return 1;
}

VGPU_EXACT(cudaError_t, __cudaGetKernel, (const void **kernel, const void *function)) {
    *kernel = function;
    return cudaSuccess;
}

int vgpu_launch(void) {
    return VGPU_IN_CONTEXT(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

VGPU_KERNEL(cudaLaunchKernel)
VGPU_KERNEL(cudaLaunchKernelExC)
VGPU_KERNEL(cudaLaunchCooperativeKernel)
VGPU_KERNEL(__cudaLaunchKernel)
VGPU_KERNEL(__cudaLaunchKernel_ptsz)

VGPU_ACCEPTED(__cudaRegisterFatBinaryEnd)
VGPU_ACCEPTED(__cudaUnregisterFatBinary)
VGPU_ACCEPTED(__cudaRegisterFunction)
VGPU_ACCEPTED(__cudaRegisterVar)
VGPU_ACCEPTED(__cudaPushCallConfiguration)
VGPU_ACCEPTED(__cudaPopCallConfiguration)
VGPU_ACCEPTED(cudaFuncSetAttribute)
VGPU_ACCEPTED(cudaKernelSetAttributeForDevice)
VGPU_ACCEPTED(cudaStreamQuery)
VGPU_ACCEPTED(cudaEventQuery)

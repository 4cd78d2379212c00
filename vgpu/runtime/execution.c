/* Streams, events and kernels, and the calls that nvcc generates to register and launch them. */
#include "vgpu/runtime/runtime.h"

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    return VGPU_IN_CONTEXT(cuStreamCreateWithPriority(pStream, flags, priority));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    return cudaStreamCreateWithPriority(pStream, 0, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return vgpu_status(cuStreamDestroy(stream));
}

cudaError_t cudaStreamGetPriority(cudaStream_t hStream, int *priority) {
    return vgpu_status(cuStreamGetPriority(hStream, priority));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return vgpu_status(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return vgpu_status(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return vgpu_status(cuEventSynchronize(event));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    (void)stream;
    fn(userData);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return VGPU_IN_CONTEXT(cuEventCreate(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, 0);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return vgpu_status(cuEventDestroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return vgpu_status(cuEventRecord(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    (void)flags;
    return cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    return vgpu_status(cuEventElapsedTime(ms, start, end));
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

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize, size_t dynamicSMemSize,
                                                                   unsigned flags) {
    (void)flags;
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}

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

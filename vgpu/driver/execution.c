/* Streams, events and kernels. A kernel does nothing, at once, so there is never anything to wait for. */
#include "base/clock.h"
#include "vgpu/driver/contents.h"
#include "vgpu/driver/memory.h"
#include "vgpu/driver/streams.h"

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority) {
    (void)flags;
    *phStream = calloc(1, sizeof **phStream);
    if (!*phStream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*phStream)->priority = priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    return cuStreamCreateWithPriority(phStream, Flags, 0);
}

CUresult cuStreamGetPriority(CUstream hStream, int *priority) {
    *priority = vgpu_is_default_stream(hStream) ? 0 : hStream->priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    if (vgpu_is_default_stream(hStream))
        return CUDA_ERROR_INVALID_HANDLE;
    free(hStream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    (void)Flags;
    *phEvent = calloc(1, sizeof **phEvent);
    return *phEvent ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent hEvent) {
    free(hEvent);
    return CUDA_SUCCESS;
}

static _Atomic uint64_t skipped_ms;

void vgpu_skip_time(unsigned milliseconds) {
    skipped_ms += milliseconds;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    if (!hEvent)
        return CUDA_ERROR_INVALID_HANDLE;
    hEvent->capture = vgpu_capture_of(hStream);
    hEvent->recorded_ms = (double)mt_microseconds() / 1e3 + (double)skipped_ms;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    if (!hStart || !hEnd)
        return CUDA_ERROR_INVALID_HANDLE;
    *pMilliseconds = (float)(hEnd->recorded_ms - hStart->recorded_ms);
    return CUDA_SUCCESS;
}

/* All modules and functions are alike, since no code is loaded. */
static CUresult give_any_code(void **handle) {
    static char any_code;
    *handle = &any_code;
    return CUDA_SUCCESS;
}

VGPU_SAME_AS(give_any_code, cuModuleLoad);
VGPU_SAME_AS(give_any_code, cuModuleLoadData);
VGPU_SAME_AS(give_any_code, cuModuleLoadDataEx);
VGPU_SAME_AS(give_any_code, cuModuleGetFunction);

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    (void)hfunc;
    VGPU_TRY(vgpu_check_device(0));
    const vgpu_card *card = vgpu_get_machine()->model;
    const int values[] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = 32,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = card->major * 10 + card->minor,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = card->major * 10 + card->minor,
    };
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return cuDeviceGetAttribute(pi, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0);
    *pi = attrib < sizeof values / sizeof *values ? values[attrib] : 0;
    return CUDA_SUCCESS;
}

/* Occupancy is limited by threads alone: no kernel here uses registers or shared memory. */
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize) {
    (void)func, (void)dynamicSMemSize;
    if (blockSize <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    VGPU_TRY(cuDeviceGetAttribute(numBlocks, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 0));
    int by_threads = vgpu_get_machine()->model->threads_per_multiprocessor / blockSize;
    if (by_threads < *numBlocks)
        *numBlocks = by_threads;
    return CUDA_SUCCESS;
}

#define KERNEL_LAUNCH(name)                                                                                  \
    VGPU_EXACT(CUresult, name, (void)) {                                                                     \
        vgpu_forget_contents();                                                                              \
        return CUDA_SUCCESS;                                                                                 \
    }

KERNEL_LAUNCH(cuLaunchKernel)
KERNEL_LAUNCH(cuLaunchKernelEx)
KERNEL_LAUNCH(cuLaunchCooperativeKernel)

#define SYNCHRONISATION(name)                                                                                \
    VGPU_EXACT(CUresult, name, (void)) {                                                                     \
        return vgpu_settle_pools();                                                                          \
    }

SYNCHRONISATION(cuCtxSynchronize)
SYNCHRONISATION(cuCtxSynchronize_v2)
SYNCHRONISATION(cuStreamSynchronize)
SYNCHRONISATION(cuEventSynchronize)

VGPU_ACCEPTED(cuStreamQuery)
VGPU_ACCEPTED(cuEventQuery)
VGPU_ACCEPTED(cuModuleUnload)
VGPU_ACCEPTED(cuFuncSetAttribute)
VGPU_ACCEPTED(cuFuncSetCacheConfig)
VGPU_ACCEPTED(cuTensorMapEncodeTiled)

/* The runtime's calls that are one call of the driver's. The two number their attributes, modes and states
 * alike, and lay out their properties alike. */
#include "vgpu/runtime/runtime.h"

/* What a call may need first. */
#define NOTHING CUDA_SUCCESS
#define DRIVER cuInit(0)
#define CONTEXT vgpu_enter_context()

#define FORWARD(name, parameters, needs, call)                                                               \
    cudaError_t name parameters {                                                                            \
        return VGPU_AFTER(needs, call);                                                                      \
    }

FORWARD(cudaDriverGetVersion, (int *version), NOTHING, cuDriverGetVersion(version))
FORWARD(cudaDeviceGetAttribute, (int *value, enum cudaDeviceAttr attribute, int device), DRIVER,
        cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device))
FORWARD(cudaDeviceGetPCIBusId, (char *id, int size, int device), DRIVER,
        cuDeviceGetPCIBusId(id, size, device))
FORWARD(cudaDeviceCanAccessPeer, (int *can, int device, int peer), DRIVER,
        cuDeviceCanAccessPeer(can, device, peer))
FORWARD(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest), CONTEXT,
        cuCtxGetStreamPriorityRange(least, greatest))
FORWARD(cudaDeviceSynchronize, (void), CONTEXT, cuCtxSynchronize())

FORWARD(cudaStreamCreate, (CUstream * stream), CONTEXT, cuStreamCreate(stream, 0))
FORWARD(cudaStreamCreateWithFlags, (CUstream * stream, unsigned flags), CONTEXT,
        cuStreamCreate(stream, flags))
FORWARD(cudaStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority), CONTEXT,
        cuStreamCreateWithPriority(stream, flags, priority))
FORWARD(cudaStreamDestroy, (CUstream stream), NOTHING, cuStreamDestroy(stream))
FORWARD(cudaStreamGetPriority, (CUstream stream, int *priority), NOTHING,
        cuStreamGetPriority(stream, priority))
FORWARD(cudaStreamSynchronize, (CUstream stream), NOTHING, cuStreamSynchronize(stream))
FORWARD(cudaStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), NOTHING,
        cuStreamWaitEvent(stream, event, flags))

FORWARD(cudaEventCreate, (CUevent * event), CONTEXT, cuEventCreate(event, 0))
FORWARD(cudaEventCreateWithFlags, (CUevent * event, unsigned flags), CONTEXT, cuEventCreate(event, flags))
FORWARD(cudaEventDestroy, (CUevent event), NOTHING, cuEventDestroy(event))
FORWARD(cudaEventRecord, (CUevent event, CUstream stream), NOTHING, cuEventRecord(event, stream))
FORWARD(cudaEventSynchronize, (CUevent event), NOTHING, cuEventSynchronize(event))
FORWARD(cudaEventElapsedTime, (float *ms, CUevent start, CUevent end), NOTHING,
        cuEventElapsedTime(ms, start, end))

FORWARD(cudaStreamBeginCapture, (CUstream stream, enum cudaStreamCaptureMode mode), CONTEXT,
        cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode))
FORWARD(cudaStreamEndCapture, (CUstream stream, CUgraph *graph), NOTHING, cuStreamEndCapture(stream, graph))
FORWARD(cudaStreamIsCapturing, (CUstream stream, enum cudaStreamCaptureStatus *status), NOTHING,
        cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status))
FORWARD(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode * mode), NOTHING,
        cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode))
FORWARD(cudaGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count), NOTHING,
        cuGraphGetNodes(graph, nodes, count))
FORWARD(cudaGraphInstantiateWithFlags, (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
        NOTHING, cuGraphInstantiateWithFlags(executable, graph, flags))
FORWARD(cudaGraphLaunch, (CUgraphExec executable, CUstream stream), CONTEXT,
        cuGraphLaunch(executable, stream))

FORWARD(cudaMallocPitch, (void **address, size_t *pitch, size_t width, size_t height), CONTEXT,
        cuMemAllocPitch((CUdeviceptr *)address, pitch, width, height, sizeof(float)))
FORWARD(cudaMallocManaged, (void **address, size_t size, unsigned flags), CONTEXT,
        cuMemAllocManaged((CUdeviceptr *)address, size, flags))
FORWARD(cudaFree, (void *address), CONTEXT, address ? cuMemFree((uintptr_t)address) : CUDA_SUCCESS)
FORWARD(cudaFreeArray, (cudaArray_t array), CONTEXT, array ? cuArrayDestroy((CUarray)array) : CUDA_SUCCESS)
FORWARD(cudaFreeMipmappedArray, (cudaMipmappedArray_t array), CONTEXT,
        array ? cuMipmappedArrayDestroy((CUmipmappedArray)array) : CUDA_SUCCESS)
FORWARD(cudaMemGetInfo, (size_t * available, size_t *total), CONTEXT, cuMemGetInfo(available, total))
FORWARD(cudaMemset, (void *address, int value, size_t size), CONTEXT,
        cuMemsetD8((uintptr_t)address, (unsigned char)value, size))
FORWARD(cudaIpcGetMemHandle, (cudaIpcMemHandle_t * handle, void *address), CONTEXT,
        cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)address))
FORWARD(cudaIpcCloseMemHandle, (void *address), CONTEXT, cuIpcCloseMemHandle((uintptr_t)address))

FORWARD(cudaHostAlloc, (void **address, size_t size, unsigned flags), CONTEXT,
        cuMemHostAlloc(address, size, flags))
FORWARD(cudaMallocHost, (void **address, size_t size), CONTEXT, cuMemHostAlloc(address, size, 0))
FORWARD(cudaFreeHost, (void *address), CONTEXT, address ? cuMemFreeHost(address) : CUDA_SUCCESS)
FORWARD(cudaHostRegister, (void *address, size_t size, unsigned flags), CONTEXT,
        cuMemHostRegister(address, size, flags))
FORWARD(cudaHostUnregister, (void *address), CONTEXT, cuMemHostUnregister(address))

FORWARD(cudaMallocAsync, (void **address, size_t size, CUstream stream), CONTEXT,
        cuMemAllocAsync((CUdeviceptr *)address, size, stream))
FORWARD(cudaMallocFromPoolAsync, (void **address, size_t size, CUmemoryPool pool, CUstream stream), CONTEXT,
        cuMemAllocFromPoolAsync((CUdeviceptr *)address, size, pool, stream))
FORWARD(cudaFreeAsync, (void *address, CUstream stream), CONTEXT,
        address ? cuMemFreeAsync((uintptr_t)address, stream) : CUDA_SUCCESS)
FORWARD(cudaDeviceGetDefaultMemPool, (CUmemoryPool * pool, int device), DRIVER,
        cuDeviceGetDefaultMemPool(pool, device))
FORWARD(cudaDeviceGetMemPool, (CUmemoryPool * pool, int device), DRIVER, cuDeviceGetMemPool(pool, device))
FORWARD(cudaDeviceSetMemPool, (int device, CUmemoryPool pool), NOTHING, cuDeviceSetMemPool(device, pool))
FORWARD(cudaMemPoolCreate, (CUmemoryPool * pool, const struct cudaMemPoolProps *properties), DRIVER,
        cuMemPoolCreate(pool, (const CUmemPoolProps *)properties))
FORWARD(cudaMemPoolDestroy, (CUmemoryPool pool), NOTHING, cuMemPoolDestroy(pool))
FORWARD(cudaMemPoolTrimTo, (CUmemoryPool pool, size_t keep), NOTHING, cuMemPoolTrimTo(pool, keep))
FORWARD(cudaMemPoolGetAttribute, (CUmemoryPool pool, enum cudaMemPoolAttr attribute, void *value), NOTHING,
        cuMemPoolGetAttribute(pool, (CUmemPool_attribute)attribute, value))
FORWARD(cudaMemPoolSetAttribute, (CUmemoryPool pool, enum cudaMemPoolAttr attribute, void *value), NOTHING,
        cuMemPoolSetAttribute(pool, (CUmemPool_attribute)attribute, value))
FORWARD(cudaDeviceGetGraphMemAttribute, (int device, enum cudaGraphMemAttributeType attribute, void *value),
        DRIVER, cuDeviceGetGraphMemAttribute(device, (CUgraphMem_attribute)attribute, value))

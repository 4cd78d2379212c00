/* Stream capture and graphs. The runtime numbers modes and states as the driver does. */
#include "vgpu/runtime/runtime.h"

/* CUDA 13's header no longer declares it. */
CUresult driver_capture_info(CUstream stream, void *status, void *id, void *graph, void *dependencies,
                             size_t *count) __asm__("cuStreamGetCaptureInfo_v2") VGPU_API;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return VGPU_IN_CONTEXT(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    return vgpu_status(cuStreamEndCapture(stream, pGraph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus) {
    return vgpu_status(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)pCaptureStatus));
}

VGPU_EXACT(cudaError_t, cudaStreamGetCaptureInfo_v2,
           (cudaStream_t stream, void *status, void *id, void *graph, void *dependencies, size_t *count)) {
    return vgpu_status(driver_capture_info(stream, status, id, graph, dependencies, count));
}

/* Before CUDA 13 this call's parameters end at the id. */
VGPU_EXACT(cudaError_t, cudaStreamGetCaptureInfo,
           (cudaStream_t stream, enum cudaStreamCaptureStatus *status, void *id, void *graph,
            void *dependencies, const void **edges, size_t *count)) {
    CUresult result = driver_capture_info(stream, status, id, NULL, NULL, NULL);
    if (result != CUDA_SUCCESS || *status == cudaStreamCaptureStatusNone || vgpu_runtime_major() < 13)
        return vgpu_status(result);
    if (edges)
        *edges = NULL;
    return vgpu_status(driver_capture_info(stream, status, id, graph, dependencies, count));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return vgpu_status(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *numNodes) {
    return vgpu_status(cuGraphGetNodes(graph, nodes, numNodes));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    return vgpu_status(cuGraphInstantiateWithFlags(pGraphExec, graph, flags));
}

/* The parameters after the graph differ between releases. */
VGPU_EXACT(cudaError_t, cudaGraphInstantiate, (cudaGraphExec_t * executable, cudaGraph_t graph)) {
    return cudaGraphInstantiateWithFlags(executable, graph, 0);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return VGPU_IN_CONTEXT(cuGraphLaunch(graphExec, stream));
}

VGPU_ACCEPTED(cudaGraphDestroy)
VGPU_ACCEPTED(cudaGraphExecDestroy)

/* Stream capture. Nothing is recorded, since no kernel does anything: a graph is one opaque node. What
 * matters to memory is that the program knows it is capturing, as PyTorch does for its private pools. */
#include "vgpu/driver/contents.h"
#include "vgpu/driver/streams.h"

enum { MOST_AT_ONCE = 256 };

static _Atomic uint64_t captures, under_way[MOST_AT_ONCE];
static _Atomic bool is_global[MOST_AT_ONCE], is_spoiled[MOST_AT_ONCE];
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static _Thread_local uint64_t threads_own; /* the thread's latest capture, unless that was relaxed */

static bool is_under_way(uint64_t capture) {
    return capture && under_way[capture % MOST_AT_ONCE] == capture;
}

uint64_t vgpu_capture_of(CUstream stream) {
    return !vgpu_is_default_stream(stream) && is_under_way(stream->capture) ? stream->capture : 0;
}

CUresult vgpu_check_unsafe_call(void) {
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED && i < MOST_AT_ONCE; i++) {
        uint64_t capture = under_way[i];
        if (capture &&
            (capture == threads_own || (is_global[i] && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL))) {
            is_spoiled[i] = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    if (hStream == CU_STREAM_PER_THREAD)
        return vgpu_refuse_driver_call("cuStreamBeginCapture, on the per-thread stream");
    if (vgpu_is_default_stream(hStream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (vgpu_capture_of(hStream))
        return CUDA_ERROR_ILLEGAL_STATE;
    uint64_t capture = ++captures;
    hStream->capture = capture;
    threads_own = mode == CU_STREAM_CAPTURE_MODE_RELAXED ? 0 : capture;
    is_global[capture % MOST_AT_ONCE] = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    is_spoiled[capture % MOST_AT_ONCE] = false;
    under_way[capture % MOST_AT_ONCE] = capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    uint64_t capture = vgpu_capture_of(hStream);
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    under_way[capture % MOST_AT_ONCE] = 0;
    *phGraph = is_spoiled[capture % MOST_AT_ONCE] ? NULL : (CUgraph)capture;
    return *phGraph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

/* Waiting for a captured event draws a stream into the capture. */
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    (void)Flags;
    if (hEvent && is_under_way(hEvent->capture) && !vgpu_is_default_stream(hStream))
        hStream->capture = hEvent->capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    *captureStatus =
        vgpu_capture_of(hStream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

VGPU_EXACT(CUresult, cuStreamGetCaptureInfo_v2,
           (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
            const void **dependencies, size_t *count)) {
    uint64_t capture = vgpu_capture_of(stream);
    if (capture && id)
        *id = capture;
    if (capture && graph)
        *graph = (CUgraph)capture;
    if (capture && dependencies)
        *dependencies = NULL;
    if (capture && count)
        *count = 0;
    return cuStreamIsCapturing(stream, status);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes) {
    if (nodes && *numNodes > 0)
        *nodes = (CUgraphNode)hGraph;
    *numNodes = 1;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    (void)flags;
    *phGraphExec = (CUgraphExec)hGraph;
    return hGraph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    (void)hStream;
    vgpu_forget_contents();
    return hGraphExec ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

VGPU_ACCEPTED(cuGraphDestroy)
VGPU_ACCEPTED(cuGraphExecDestroy)

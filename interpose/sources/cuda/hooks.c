/* The shared CUDA runtime's calls. The symbols are unversioned, so they capture every release. */
#include "cupti/array_size.h"
#include "cupti/driver_calls.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/calls.h"

/* From driver_types.h. A program that finds a hook by dlsym, with no runtime loaded, gets NOT_INITIALISED. */
enum { NOT_INITIALISED = 3, HOST_TO_DEVICE = 1 };

typedef struct {
    size_t width, height, depth;
} cuda_extent;

typedef struct {
    uint64_t address;
    size_t pitch;
} cuda_pitched_pointer;

typedef struct {
    int bits[4];
} cuda_channel_format;

typedef struct {
    char bytes[64];
} cuda_ipc_handle;

/* Defines a hook that ends with a statement, which has the real function's result as `status`. */
#define PLAIN_HOOK(function, parameters, arguments, ...)                                                     \
    MT_EXPORT_AS(#function, int hook_##function parameters) {                                                \
        static mt_original original = {.name = #function};                                                   \
        __typeof__(hook_##function) *real = mt_find_original(&original, MT_CALLER);                          \
        int status = real ? real arguments : NOT_INITIALISED;                                                \
        __VA_ARGS__;                                                                                         \
        return status;                                                                                       \
    }

/* Defines a hook for the ledger. `request` describes the call, and the rest completes `call` once the real
 * function has succeeded. */
#define HOOK(function, parameters, arguments, request, ...)                                                  \
    MT_EXPORT_AS(#function, int hook_##function parameters) {                                                \
        static mt_original original = {.name = #function};                                                   \
        __typeof__(hook_##function) *real = mt_find_original(&original, MT_CALLER);                          \
        mt_cuda_call call = request;                                                                         \
        call.name = #function;                                                                               \
        uint64_t ticket = mt_before_hooked_call(&call);                                                      \
        call.error = real ? real arguments : NOT_INITIALISED;                                                \
        if (call.error == MT_CUDA_SUCCESS) {                                                                 \
            __VA_ARGS__;                                                                                     \
        }                                                                                                    \
        mt_after_hooked_call(&call, ticket, MT_CALLER);                                                      \
        return call.error;                                                                                   \
    }

/* Code built for per-thread default streams calls a twin of the function, whose name ends in _ptsz. */
#define WITH_TWIN(define, function, ...) define(function, __VA_ARGS__) define(function##_ptsz, __VA_ARGS__)

static mt_cuda_call allocation(mt_cuda_memory memory, uint64_t size) {
    return (mt_cuda_call){.action = MT_CALL_ALLOCATE, .memory = memory, .size = size};
}

static mt_cuda_call from_pool(uint64_t pool, uint64_t size) {
    return (mt_cuda_call){.action = MT_CALL_ALLOCATE, .memory = MT_IN_POOL, .size = size, .handle = pool};
}

static mt_cuda_call freeing(mt_cuda_memory memory, uint64_t address) {
    return (mt_cuda_call){.action = MT_CALL_FREE, .memory = memory, .address = address};
}

static mt_cuda_call about_pool(mt_cuda_action action, uint64_t pool) {
    return (mt_cuda_call){.action = action, .handle = pool};
}

/* The runtime's flags for arrays are the driver's. */
static mt_cuda_call array(const cuda_channel_format *format, cuda_extent extent, unsigned flags,
                          unsigned levels) {
    int bits = format ? format->bits[0] + format->bits[1] + format->bits[2] + format->bits[3] : 0;
    mt_array_3d_descriptor shape = {extent.width, extent.height, extent.depth, .flags = flags};
    return allocation(MT_IN_ARRAY, mt_array_size(&shape, (unsigned)bits, levels));
}

static mt_cuda_call closing_current_context(void) {
    mt_cuda_call call = {.action = MT_CALL_CLOSE_CONTEXT};
    MT_GUARD(guard);
    if (guard.entered && mt_may_touch_gpu())
        mt_driver()->context(&call.context);
    return call;
}

/* A copy from the host is what tells a batch from a tensor that was computed on the device. */
static void record_upload(uint64_t to) {
    mt_enter_and_emit(&(mt_record){.type = MT_UPLOAD, .upload = {to}});
}

/* clang-format off */

HOOK(cudaMalloc, (uint64_t *out, size_t size), (out, size),
     allocation(MT_IN_DEVICE, size), call.address = *out)
HOOK(cudaMallocPitch, (uint64_t *out, size_t *pitch, size_t width, size_t height), (out, pitch, width, height),
     allocation(MT_IN_DEVICE, width * height), call.address = *out, call.size = *pitch * height)
HOOK(cudaMalloc3D, (cuda_pitched_pointer *out, cuda_extent extent), (out, extent),
     allocation(MT_IN_DEVICE, extent.width * extent.height * extent.depth),
     call.address = out->address, call.size = out->pitch * extent.height * extent.depth)
HOOK(cudaMallocManaged, (uint64_t *out, size_t size, unsigned flags), (out, size, flags),
     allocation(MT_IN_MANAGED, size), call.address = *out)
HOOK(cudaFree, (uint64_t address), (address), freeing(MT_IN_DEVICE, address), )

HOOK(cudaMallocHost, (uint64_t *out, size_t size), (out, size),
     allocation(MT_IN_HOST, size), call.address = *out)
HOOK(cudaHostAlloc, (uint64_t *out, size_t size, unsigned flags), (out, size, flags),
     allocation(MT_IN_HOST, size), call.address = *out)
HOOK(cudaHostRegister, (uint64_t address, size_t size, unsigned flags), (address, size, flags),
     allocation(MT_IN_HOST, size), call.address = address)
HOOK(cudaFreeHost, (uint64_t address), (address), freeing(MT_IN_HOST, address), )
HOOK(cudaHostUnregister, (uint64_t address), (address), freeing(MT_IN_HOST, address), )

HOOK(cudaMallocArray,
     (uint64_t *out, const cuda_channel_format *format, size_t width, size_t height, unsigned flags),
     (out, format, width, height, flags),
     array(format, (cuda_extent){width, height, 0}, flags, 1), call.address = *out)
HOOK(cudaMalloc3DArray, (uint64_t *out, const cuda_channel_format *format, cuda_extent extent, unsigned flags),
     (out, format, extent, flags), array(format, extent, flags, 1), call.address = *out)
HOOK(cudaMallocMipmappedArray,
     (uint64_t *out, const cuda_channel_format *format, cuda_extent extent, unsigned levels, unsigned flags),
     (out, format, extent, levels, flags), array(format, extent, flags, levels), call.address = *out)
HOOK(cudaFreeArray, (uint64_t handle), (handle), freeing(MT_IN_ARRAY, handle), )
HOOK(cudaFreeMipmappedArray, (uint64_t handle), (handle), freeing(MT_IN_ARRAY, handle), )

WITH_TWIN(HOOK, cudaMallocAsync, (uint64_t *out, size_t size, mt_word stream), (out, size, stream),
          allocation(MT_IN_POOL, size), call.address = *out)
WITH_TWIN(HOOK, cudaMallocFromPoolAsync, (uint64_t *out, size_t size, uint64_t pool, mt_word stream),
          (out, size, pool, stream), from_pool(pool, size), call.address = *out)
WITH_TWIN(HOOK, cudaFreeAsync, (uint64_t address, mt_word stream), (address, stream),
          freeing(MT_IN_POOL, address), )
HOOK(cudaDeviceGetDefaultMemPool, (uint64_t *out, int device), (out, device), about_pool(MT_CALL_OPEN_POOL, 0),
     call.handle = *out, call.memory = MT_IN_POOL, call.device = (unsigned)device)
HOOK(cudaMemPoolCreate, (uint64_t *out, const mt_placement *placement), (out, placement),
     about_pool(MT_CALL_OPEN_POOL, 0), call.handle = *out, mt_read_placement(placement, MT_IN_POOL, &call))
HOOK(cudaMemPoolDestroy, (uint64_t pool), (pool), about_pool(MT_CALL_CLOSE_POOL, pool), )

HOOK(cudaIpcOpenMemHandle, (uint64_t *out, cuda_ipc_handle handle, unsigned flags), (out, handle, flags),
     allocation(MT_IN_OTHER_PROCESS, 0), call.address = *out)
HOOK(cudaIpcCloseMemHandle, (uint64_t address), (address), freeing(MT_IN_OTHER_PROCESS, address), )

HOOK(cudaDeviceReset, (void), (), closing_current_context(), )

WITH_TWIN(PLAIN_HOOK, cudaMemcpyAsync, (uint64_t to, mt_word from, size_t size, int direction, mt_word stream),
          (to, from, size, direction, stream), if (!status && direction == HOST_TO_DEVICE) record_upload(to))
WITH_TWIN(PLAIN_HOOK, cudaStreamBeginCapture, (mt_word stream, int mode), (stream, mode),
          if (!status) MT_NOTIFY(captures_graph, true))
WITH_TWIN(PLAIN_HOOK, cudaStreamBeginCaptureToGraph,
          (mt_word stream, mt_word graph, mt_word nodes, mt_word edges, size_t count, int mode),
          (stream, graph, nodes, edges, count, mode), if (!status) MT_NOTIFY(captures_graph, true))
WITH_TWIN(PLAIN_HOOK, cudaStreamEndCapture, (mt_word stream, mt_word graph), (stream, graph),
          MT_NOTIFY(captures_graph, false))

PLAIN_HOOK(cudaEventRecord, (mt_word event, mt_word stream), (event, stream),
           if (!status) MT_NOTIFY(event_recorded, event, MT_CALLER))
PLAIN_HOOK(cudaEventRecordWithFlags, (mt_word event, mt_word stream, unsigned flags), (event, stream, flags),
           if (!status) MT_NOTIFY(event_recorded, event, MT_CALLER))
PLAIN_HOOK(cudaEventQuery, (mt_word event), (event), if (!status) MT_NOTIFY(event_complete, event))
PLAIN_HOOK(cudaEventSynchronize, (mt_word event), (event), if (!status) MT_NOTIFY(event_complete, event))

/* clang-format on */

/* The calls that PyTorch's caching allocator makes for every block, under the device's mutex and usually
 * without the GIL. The real ones are always called too, or torch.profiler would lose its memory events. */
#include "interpose/sources/torch/allocator.h"

#include "interpose/arch/abi.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/older.h"
#include "interpose/runtime/peaks.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/cpu_tensors.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/pending.h"
#include "interpose/sources/torch/prediction.h"
#include "interpose/sources/torch/private_pools.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/sources/torch/shapes.h"
#include "interpose/sources/torch/sleep.h"
#include "interpose/sources/torch/streams.h"
#include "interpose/sources/torch/uncached.h"
#include "interpose/stack/checking.h"
#include "interpose/stack/context.h"

#include <stdlib.h>
#include <string.h>

#define REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_OOM "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

typedef struct {
    int8_t type, index;
} c10_device;

enum { DEVICE_TYPE_CPU, DEVICE_TYPE_CUDA };

static bool is_gpu(c10_device device) {
    return device.type == DEVICE_TYPE_CUDA && device.index >= 0 && device.index < MT_HOST_DEVICE;
}

/* Each device's, under the allocator's mutex. */
static struct {
    uint64_t reserved, changes; /* as they were last recorded */
    uint64_t quiet_since;       /* one more than mt_disturbances, if the quick path was open then */
} last[MT_MAX_DEVICES];

static void note_allocated(unsigned device, uint64_t bytes) {
    mt_note_total(MT_LEVEL_TENSORS, device, bytes);
    mt_on_allocated_total(device, bytes);
}

static void record_totals(unsigned device, uint64_t allocated, uint64_t reserved) {
    /* A trace's reader adjusts the reserved total as segments come and go, so it is recorded again after
     * each. */
    uint64_t changes = mt_ledger_changes();
    if (mt_has_pool_segments)
        mt_leave_out_sleepers(device, &allocated, &reserved);
    if (last[device].reserved != reserved || last[device].changes != changes) {
        mt_describe_device(device);
        last[device].reserved = reserved;
        last[device].changes = changes;
        mt_note_total(MT_LEVEL_RESERVED, device, reserved);
        mt_emit(&(mt_record){.type = MT_RESERVED, .reserved = {device, reserved}});
    }
    note_allocated(device, allocated);
}

__attribute__((noinline)) static void record_block(const void *address, int64_t size, uint64_t allocated,
                                                   uint64_t reserved, unsigned device, const void *frame) {
    uint64_t disturbances = mt_disturbances;
    if (!mt_may_touch_gpu())
        return;
    if (size > 0)
        MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_connect_torch_on_gpu();
    mt_note_newer_block(device, (uintptr_t)address);
    record_totals(device, allocated, reserved);

    /* Field by field: zeroing the whole union would be a measurable part of this path. */
    mt_record event;
    if (size > 0) {
        event.type = MT_BLOCK_ALLOC;
        event.alloc.address = (uintptr_t)address;
        event.alloc.size = (uint64_t)size;
        mt_capture_block(frame, device, &event.alloc.context, &event.alloc.shape);
        event.alloc.restated = false;
    } else {
        event.type = MT_BLOCK_FREE;
        event.free.address = (uintptr_t)address;
        event.free.is_collected = mt_this_thread.is_collecting;
    }
    (mt_has_pool_segments ? mt_emit_unless_asleep : mt_emit)(&event);
    if (size < 0)
        mt_record_if_pending((uintptr_t)address, -(uint64_t)size);
    MT_NOTIFY(uses_device, device);
    bool is_usual = size > 0 && !mt_has_pool_segments && !mt_is_restating() && !mt_checks_stacks;
    if (is_usual)
        last[device].quiet_since = disturbances + 1;
}

/* See runtime/quick_path.h. False, with nothing done, if the block needs record_block. */
static bool record_quickly(uint64_t address, int64_t size, uint64_t allocated, uint64_t reserved,
                           unsigned device, const void *frame) {
    if (last[device].quiet_since != mt_disturbances + 1 || last[device].reserved != reserved)
        return false;
    if (size > 0) {
        mt_prediction block;
        if (mt_this_thread.is_busy || !mt_predict_block(frame, device, &block) ||
            !mt_emit_quickly(address, (uint64_t)size, block.context, block.shape ? block.shape->id : 0))
            return false;
        mt_accept_prediction(&block);
    } else if (mt_this_thread.is_collecting || mt_may_be_pending() || !mt_emit_quickly(address, 0, 0, 0)) {
        return false;
    }
    note_allocated(device, allocated);
    return true;
}

MT_EXPORT_AS(REPORT_MEMORY, MT_QUICK void hook_block(void *address, int64_t size, size_t allocated,
                                                     size_t reserved, c10_device device)) {
    if (mt_unjudged_caller && size > 0 && is_gpu(device))
        mt_judge_malloc_as_segment((uintptr_t)address);
    if (!mt_is_asleep && is_gpu(device) && size != 0) {
        const void *frame = __builtin_frame_address(0);
        if (!record_quickly((uintptr_t)address, size, allocated, reserved, (unsigned)device.index, frame))
            record_block(address, size, allocated, reserved, (unsigned)device.index, frame);
    } else if (!mt_is_asleep && device.type == DEVICE_TYPE_CPU) {
        mt_on_cpu_report(address, size, MT_CALLER);
    }
    if (size > 0 && device.type == DEVICE_TYPE_CUDA)
        mt_end_request();
    __typeof__(hook_block) *real = MT_SOLE_ORIGINAL(REPORT_MEMORY);
    if (real)
        real(address, size, allocated, reserved, device);
}

static void record_oom(int64_t size, uint64_t allocated, uint64_t reserved, unsigned device) {
    MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_connect_torch_on_gpu();
    mt_describe_device(device);
    record_totals(device, allocated, reserved);
    MT_NOTIFY(wants_gpu_sample, device);
    uint32_t context = mt_capture_context(MT_ASKED_OF_ALLOCATOR, device);
    mt_emit(&(mt_record){.type = MT_OOM,
                         .oom = {(uint64_t)size, context, mt_current_shape(), mt_capture_owner(device)}});
    MT_NOTIFY(out_of_memory, true);
}

MT_EXPORT_AS(REPORT_OOM, void hook_oom(int64_t size, size_t allocated, size_t reserved, c10_device device)) {
    if (is_gpu(device) && mt_may_touch_gpu())
        record_oom(size, allocated, reserved, (unsigned)device.index);
    mt_end_request();
    __typeof__(hook_oom) *real = MT_SOLE_ORIGINAL(REPORT_OOM);
    if (real)
        real(size, allocated, reserved, device);
}

static bool is_in_allocator(const void *caller) {
    static MT_THREAD_LOCAL const void *latest;
    static MT_THREAD_LOCAL bool verdict;
    if (caller != latest) {
        mt_loaded_object object;
        verdict =
            mt_object_at((uintptr_t)caller, &object) && mt_is_library_named(object.name, MT_LIBC10_CUDA);
        latest = caller;
    }
    return verdict;
}

/* The variable is read once, as PyTorch does at its first allocation. */
bool mt_is_caching_off(void) {
    static _Atomic enum { UNREAD, ON, OFF } caching;
    if (caching == UNREAD) {
        const char *setting = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
        caching = setting && strcmp(setting, "1") == 0 ? OFF : ON;
    }
    return caching == OFF;
}

/* With backend:cudaMallocAsync or no caching, PyTorch reports no blocks, and each request to CUDA is a
 * tensor. */
static bool is_tensor_itself(const mt_cuda_call *call, const void *caller) {
    bool is_tensor =
        caller && is_in_allocator(caller) &&
        (call->memory == MT_IN_POOL || (call->memory == MT_IN_DEVICE &&
                                        (mt_is_caching_off() || mt_follow_allocators_malloc(call, caller))));
    if (is_tensor)
        mt_connect_torch_on_gpu();
    return is_tensor;
}
MT_LISTEN(is_tensor, is_tensor_itself);

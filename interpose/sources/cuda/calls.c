#include "interpose/sources/cuda/calls.h"

#include "interpose/arch/abi.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/pools.h"
#include "interpose/sources/cuda/sampler.h"
#include "interpose/stack/context.h"

typedef enum { BY_HOOK, BY_DRIVER, ROUTES } route;

static MT_THREAD_LOCAL unsigned hook_depth;
static _Atomic uint64_t calls_begun;
static _Atomic int64_t in_flight[ROUTES];
static _Atomic bool driver_is_silent;

static bool is_about_context(const mt_cuda_call *call) {
    return call->action == MT_CALL_OPEN_CONTEXT || call->action == MT_CALL_CLOSE_CONTEXT;
}

/* Pools are measured together with NVML, so their calls need not hold up a sample. */
static bool moves_footprint(const mt_cuda_call *call) {
    return call->memory != MT_IN_POOL && call->action != MT_CALL_OPEN_POOL;
}

static uint64_t before(const mt_cuda_call *call, route by) {
    if (moves_footprint(call)) {
        in_flight[by]++;
        calls_begun++;
    }
    if (call->action == MT_CALL_CLOSE_POOL && mt_may_touch_gpu()) {
        MT_GUARD(guard);
        if (guard.entered)
            mt_close_pool(call->handle);
    }
    /* Unpins before the call, since the address may be given out again at once. */
    if (call->action == MT_CALL_FREE)
        MT_NOTIFY(may_unpin, call->address);
    return mt_ledger_ticket();
}

static mt_origin capture_origin(const mt_cuda_call *call, bool is_tensor) {
    bool may_be_segment = !is_tensor && (call->memory == MT_IN_DEVICE || call->memory == MT_IN_MANAGED);
    uint32_t owner = may_be_segment ? MT_ASK(segment_owner, call->device) : 0;
    mt_request request = is_tensor ? MT_ASKED_OF_ALLOCATOR : owner ? MT_ASKED_FOR_SEGMENT : MT_ASKED_OF_CUDA;
    uint32_t context = mt_capture_context(request, call->device);
    return (mt_origin){context, MT_ASK(current_shape), is_tensor, owner};
}

static void record_failure(const mt_cuda_call *call, bool is_tensor) {
    bool is_on_card = call->memory != MT_IN_HOST && call->memory != MT_IN_OTHER_PROCESS;
    bool is_oom = call->error == MT_CUDA_OUT_OF_MEMORY && is_on_card;
    if (is_oom)
        MT_NOTIFY(wants_gpu_sample, call->device);
    mt_origin origin = capture_origin(call, is_tensor);
    if (is_oom)
        mt_emit(&(mt_record){.type = MT_OOM, .oom = {call->size, origin.context, .shape = origin.shape}});
    else
        mt_emit(&(mt_record){.type = MT_FAILED_CALL,
                             .failed_call = {mt_define_vital_string(call->name), (unsigned)call->error,
                                             call->size, origin.context}});
    if (is_oom)
        MT_NOTIFY(out_of_memory, is_tensor);
}

static void record_success(const mt_cuda_call *call, uint64_t ticket, route by, bool is_tensor) {
    if (call->memory == MT_IN_POOL && by == BY_HOOK)
        mt_measure_pools(call->device, false);
    mt_ledger_enter(call, ticket, capture_origin(call, is_tensor));
    if (is_tensor)
        MT_NOTIFY(tensor_total, call->device, mt_ledger_tensors(call->device));
    if (call->memory == MT_IN_HOST && call->action == MT_CALL_ALLOCATE)
        MT_NOTIFY(has_pinned, call->address, call->size);
}

/* A runtime call does not name its device or context, so the hook asks the driver. */
static void complete_from_driver(mt_cuda_call *call) {
    const mt_driver_calls *driver = mt_driver();
    int device;
    if (driver->context_device(&device) == 0 && (unsigned)device < MT_HOST_DEVICE &&
        driver->context(&call->context) == 0)
        call->device = (unsigned)device;
    if (call->memory == MT_IN_OTHER_PROCESS && !call->error)
        driver->address_range(NULL, &call->size, call->address);
    mt_describe_device(call->device);
}

static void after_request(mt_cuda_call call, uint64_t ticket, route by, const void *caller) {
    bool is_counted = moves_footprint(&call);
    MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    if (!guard.entered) {
        in_flight[by] -= is_counted;
        return;
    }
    if (by == BY_HOOK)
        complete_from_driver(&call);
    bool is_tensor = MT_ASK(is_tensor, &call, caller);
    if (call.memory == MT_IN_POOL)
        mt_resolve_pool(&call);
    if (!call.error)
        record_success(&call, ticket, by, is_tensor);
    /* This comes before waiting for a sample, since a call in flight holds samples up. */
    in_flight[by] -= is_counted;
    if (call.error)
        record_failure(&call, is_tensor);
    else if (call.memory != MT_IN_HOST)
        MT_NOTIFY(uses_device, call.device);
}

static void enter_change(const mt_cuda_call *call, uint64_t ticket) {
    if (call->action == MT_CALL_UNMAP)
        MT_NOTIFY(unmaps, call->address, call->size);
    mt_ledger_enter(call, ticket, (mt_origin){0});
    if (call->action == MT_CALL_MAP)
        MT_NOTIFY(has_mapped, call->address, call->size);
}

static void record_other_call(const mt_cuda_call *call, uint64_t ticket) {
    if (call->action == MT_CALL_OPEN_CONTEXT || call->action == MT_CALL_OPEN_POOL)
        MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    /* What a program never freed should still show at its end, whatever the runtime tidies up. */
    if (!guard.entered || (call->action == MT_CALL_CLOSE_CONTEXT && mt_is_process_exiting()))
        return;
    if (call->action == MT_CALL_OPEN_POOL)
        mt_open_pool(call);
    else if (call->action == MT_CALL_OPEN_CONTEXT)
        mt_watch_device(call->device);
    else
        enter_change(call, ticket);
}

static void after(const mt_cuda_call *call, uint64_t ticket, route by, const void *caller) {
    bool got_nothing = call->action == MT_CALL_ALLOCATE && !call->error && !call->address;
    bool is_usable = !got_nothing && call->device < MT_HOST_DEVICE && mt_may_touch_gpu();
    if (is_usable && (call->action == MT_CALL_ALLOCATE || call->action == MT_CALL_CREATE)) {
        after_request(*call, ticket, by, caller);
        return;
    }
    if (is_usable && !call->error)
        record_other_call(call, ticket);
    in_flight[by] -= moves_footprint(call);
}

uint64_t mt_before_hooked_call(const mt_cuda_call *call) {
    return hook_depth++ == 0 ? before(call, BY_HOOK) : 0;
}

void mt_after_hooked_call(const mt_cuda_call *call, uint64_t ticket, const void *caller) {
    if (--hook_depth == 0)
        after(call, ticket, BY_HOOK, caller);
}

static bool is_news(const mt_cuda_call *call) {
    return hook_depth == 0 || is_about_context(call);
}

static uint64_t before_driver_call(const mt_cuda_call *call) {
    return is_news(call) ? before(call, BY_DRIVER) : 0;
}

static void after_driver_call(const mt_cuda_call *call, uint64_t ticket) {
    if (is_news(call))
        after(call, ticket, BY_DRIVER, NULL);
}

const mt_cuda_sink mt_driver_sink = {before_driver_call, after_driver_call};

void mt_forget_driver_calls(void) {
    driver_is_silent = true;
}

bool mt_calls_are_quiet(uint64_t *mark) {
    *mark = calls_begun;
    return in_flight[BY_HOOK] == 0 && (driver_is_silent || in_flight[BY_DRIVER] == 0);
}

bool mt_calls_stayed_quiet(const void *mark) {
    return calls_begun == *(const uint64_t *)mark;
}

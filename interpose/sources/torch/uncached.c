#include "interpose/sources/torch/uncached.h"

#include "interpose/runtime/ledger.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/shapes.h"
#include "interpose/stack/context.h"

MT_THREAD_LOCAL const void *mt_unjudged_caller;

static MT_THREAD_LOCAL struct {
    uint64_t address, size, context;
    unsigned device;
    bool was_misread; /* it is the tensor being constructed, and went into the ledger as no tensor */
} unjudged;

static const void *_Atomic uncached_caller;

bool mt_follow_allocators_malloc(const mt_cuda_call *call, const void *caller) {
    bool is_tensor = caller == uncached_caller;
    if (!call->error) {
        mt_unjudged_caller = caller;
        unjudged = (__typeof__(unjudged)){call->address, call->size, call->context, call->device,
                                          !is_tensor && mt_current_shape()};
    }
    return is_tensor;
}

void mt_judge_malloc_as_segment(uint64_t block_address) {
    /* An attach may have come between an earlier call and its report. */
    if (mt_unjudged_caller == uncached_caller && block_address == unjudged.address)
        uncached_caller = NULL;
    mt_unjudged_caller = NULL;
}

void mt_judge_malloc_as_tensor(void) {
    uncached_caller = mt_unjudged_caller;
    mt_unjudged_caller = NULL;
    MT_GUARD(guard);
    if (!guard.entered || !unjudged.was_misread)
        return;
    mt_connect_torch_on_gpu();
    const mt_cuda_call call = {.action = MT_CALL_ALLOCATE,
                               .device = unjudged.device,
                               .context = unjudged.context,
                               .address = unjudged.address,
                               .size = unjudged.size};
    mt_ledger_enter(&call, 0,
                    (mt_origin){mt_capture_context(MT_ASKED_OF_ALLOCATOR, call.device), mt_current_shape(),
                                .is_tensor = true});
}

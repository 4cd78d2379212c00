#include "interpose/sources/torch/context.h"

#include "interpose/runtime/notices.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/sources/torch/backward.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/sources/torch/private_pools.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/stack/context.h"

static mt_torch_state state_with(mt_backward_state backward, unsigned device, uint64_t flags) {
    flags |= (mt_torch_grad_enabled() ? MT_CONTEXT_GRAD_ENABLED : 0) |
             (backward.is_running ? MT_CONTEXT_IN_BACKWARD : 0);
    return (mt_torch_state){backward.caller, (uint16_t)backward.outer_frames, (uint8_t)device,
                            (uint8_t)flags};
}

MT_QUICK __attribute__((flatten)) mt_torch_state mt_torch_state_for(unsigned device, bool is_in_backward) {
    return state_with(mt_known_backward(is_in_backward), device,
                      MT_CONTEXT_ALLOCATOR | mt_pool_flags(device));
}

static void add_state(mt_capture *capture) {
    mt_context *context = &capture->context;
    unsigned device = (unsigned)context->device;
    bool may_be_in_pool = capture->request != MT_ASKED_OF_CUDA && device != MT_HOST_DEVICE;
    mt_torch_state state =
        state_with(mt_current_backward(), device, may_be_in_pool ? mt_pool_flags(device) : 0);
    context->flags |= state.flags;
    context->backward_caller = state.backward_caller;
    capture->outer_frames = state.outer_frames;
}
MT_LISTEN(capture_begins, add_state);

static void add_modules(mt_capture *capture) {
    mt_context *context = &capture->context;
    if (mt_has_met_cell)
        mt_on_new_cell();
    mt_identify_modules(&capture->python, context);
    /* In a job on a GPU, a module on the CPU only prepares data. */
    bool is_model = context->device != MT_HOST_DEVICE || (!mt_is_torch_on_gpu() && !mt_is_worker());
    if (capture->request == MT_ASKED_OF_ALLOCATOR && !(context->flags & MT_CONTEXT_IN_BACKWARD) && is_model)
        mt_follow_module_calls(context, &capture->python);
}
MT_LISTEN(capture_has_stacks, add_modules);

/* PyTorch's part of each context. */
#include "interpose/stack/context.h"

#include "interpose/runtime/notices.h"
#include "interpose/runtime/process.h"
#include "interpose/sources/torch/backward.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/sources/torch/private_pools.h"
#include "interpose/sources/torch/safe_points.h"

static void add_state(mt_capture *capture) {
    mt_context *context = &capture->context;
    mt_backward_state backward = mt_current_backward();
    if (capture->request != MT_ASKED_OF_CUDA && context->device != MT_HOST_DEVICE)
        context->flags |= mt_pool_flags((unsigned)context->device);
    context->flags |= (mt_torch_grad_enabled() ? MT_CONTEXT_GRAD_ENABLED : 0) |
                      (backward.is_running ? MT_CONTEXT_IN_BACKWARD : 0);
    context->backward_caller = backward.caller;
    capture->outer_frames = backward.outer_frames;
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

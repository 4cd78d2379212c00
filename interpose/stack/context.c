#include "interpose/stack/context.h"

#include "interpose/runtime/recorder.h"

uint32_t mt_complete_capture(mt_capture *capture) {
    static MT_THREAD_LOCAL mt_cache contexts;
    mt_context *context = &capture->context;
    context->thread = mt_thread_number();
    context->flags = (capture->request == MT_ASKED_OF_ALLOCATOR ? MT_CONTEXT_ALLOCATOR : 0) |
                     (capture->request == MT_FOUND_SEGMENT ? MT_CONTEXT_SEGMENT : 0);
    MT_NOTIFY(capture_begins, capture);
    capture->python = mt_capture_python_stack(capture->outer_frames);
    context->python = capture->python.id;
    context->native = mt_capture_native_stack(capture->frame, capture->request != MT_ASKED_OF_ALLOCATOR,
                                              &capture->fingerprint);
    MT_NOTIFY(capture_has_stacks, capture);
    return mt_define_cached(&contexts, &(mt_record){MT_CONTEXT, .context = *context});
}

uint32_t mt_capture_context(mt_request request, unsigned device) {
    return mt_complete_capture(&(mt_capture){request, __builtin_frame_address(0), .context.device = device});
}

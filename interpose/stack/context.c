#include "interpose/stack/context.h"

#include "interpose/runtime/recorder.h"
#include "interpose/stack/native.h"

uint32_t mt_capture_context(mt_request request, unsigned device) {
    static MT_THREAD_LOCAL mt_cache contexts;
    mt_capture capture = {request,
                          .context = {device, mt_thread_number(),
                                      .flags = (request == MT_ASKED_OF_ALLOCATOR ? MT_CONTEXT_ALLOCATOR : 0) |
                                               (request == MT_FOUND_SEGMENT ? MT_CONTEXT_SEGMENT : 0)}};
    MT_NOTIFY(capture_begins, &capture);
    capture.python = mt_capture_python_stack(capture.outer_frames);
    capture.context.python = capture.python.id;
    capture.context.native = mt_capture_native_stack(request != MT_ASKED_OF_ALLOCATOR);
    MT_NOTIFY(capture_has_stacks, &capture);
    return mt_define_cached(&contexts, &(mt_record){MT_CONTEXT, .context = capture.context});
}

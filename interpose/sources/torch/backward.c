#include "interpose/sources/torch/backward.h"

#include "interpose/arch/abi.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/stack/python.h"

#define EXECUTE                                                                                              \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
#define EXECUTE_WITH_FLAG EXECUTE "b" /* Newer releases take one more bool. */

typedef struct {
    bool is_inside;
    size_t outer_frames;
} pass_state;

typedef struct {
    bool is_outermost;
    pass_state before;
} pass;

static MT_THREAD_LOCAL pass_state this_thread;
MT_QUICK_DATA static _Atomic uint32_t outermost_caller;

MT_QUICK mt_backward_state mt_known_backward(bool is_running) {
    return is_running ? (mt_backward_state){true, outermost_caller, this_thread.outer_frames}
                      : (mt_backward_state){0};
}

mt_backward_state mt_current_backward(void) {
    return mt_known_backward(this_thread.is_inside || mt_torch_runs_backward_task());
}

static void reset_in_child(void) {
    outermost_caller = 0;
}
MT_LISTEN(forked, reset_in_child);

static void mark(mt_mark kind) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    if (kind == MT_MARK_BACKWARD_BEGIN)
        outermost_caller = mt_capture_python_stack(0).id;
    mt_emit_mark(kind);
}

/* Passes nest under reentrant checkpointing. */
static pass begin_pass(void) {
    pass begun = {.before = this_thread};
    bool is_recorded = mt_is_recording();
    begun.is_outermost = is_recorded && !mt_current_backward().is_running;
    if (begun.is_outermost) {
        MT_NOTIFY(trains);
        mt_end_module_call();
        mark(MT_MARK_BACKWARD_BEGIN);
        mt_at_safe_point(MT_BEFORE_BACKWARD);
    }
    if (is_recorded)
        this_thread = (pass_state){true, mt_python_depth()};
    mt_backward_begins();
    return begun;
}

static void end_pass(const pass *ended) {
    mt_backward_ends();
    this_thread = ended->before;
    if (ended->is_outermost) {
        mark(MT_MARK_BACKWARD_END);
        mt_at_safe_point(MT_AFTER_BACKWARD);
    }
}

#define ENGINE_PARAMETERS                                                                                    \
    MT_CXX_RESULT gradients, mt_word engine, mt_word roots, mt_word inputs, mt_word keep_graph,              \
        mt_word create_graph, mt_word accumulate, mt_word outputs
#define ENGINE_ARGUMENTS engine, roots, inputs, keep_graph, create_graph, accumulate, outputs

MT_EXPORT_CXX(EXECUTE, hook_execute, ENGINE_PARAMETERS) {
    __typeof__(hook_execute) *real = MT_SOLE_ORIGINAL(EXECUTE);
    const pass running __attribute__((cleanup(end_pass), unused)) = begin_pass();
    return MT_CALL_CXX(real, gradients, ENGINE_ARGUMENTS);
}

MT_EXPORT_CXX(EXECUTE_WITH_FLAG, hook_execute_with_flag, ENGINE_PARAMETERS, mt_word flag) {
    __typeof__(hook_execute_with_flag) *real = MT_SOLE_ORIGINAL(EXECUTE_WITH_FLAG);
    const pass running __attribute__((cleanup(end_pass), unused)) = begin_pass();
    return MT_CALL_CXX(real, gradients, ENGINE_ARGUMENTS, flag);
}

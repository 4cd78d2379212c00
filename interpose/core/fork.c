#include "interpose/core/fork.h"

#include "interpose/core/ending.h"
#include "interpose/core/oom_answer.h"
#include "interpose/core/ranges.h"
#include "interpose/core/recorder.h"
#include "interpose/core/summary.h"
#include "interpose/core/worker_traces.h"
#include "interpose/cuda/sampler.h"
#include "interpose/host/blocks.h"
#include "interpose/host/pinned.h"
#include "interpose/host/sampler.h"
#include "interpose/stack/fingerprint.h"
#include "interpose/stack/native.h"
#include "interpose/torch/backward.h"
#include "interpose/torch/helper.h"
#include "interpose/torch/library.h"
#include "interpose/torch/modules.h"
#include "interpose/torch/shapes.h"

void mt_forget_parent(void) {
    mt_forget_recorder_in_child();
    mt_forget_threads_caches_in_child();
    mt_note_own_trace(NULL);
    mt_forget_worth_in_child();
    mt_forget_summary();
    mt_forget_oom_in_child();
    mt_forget_ranges_in_child();
    mt_forget_sampler_in_child();
    mt_forget_host_sampler_in_child();
    mt_forget_host_blocks_in_child();
    mt_forget_pinned_in_child();
    mt_forget_fingerprints_in_child();
    mt_forget_native_stacks_in_child();
    mt_forget_backward_in_child();
    mt_forget_helper_in_child();
    mt_forget_torch_in_child();
    mt_forget_modules_in_child();
    mt_forget_shapes_in_child();
}

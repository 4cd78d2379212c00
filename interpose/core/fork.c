#include "interpose/core/fork.h"

#include "interpose/core/ending.h"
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
    mt_recorder_abandon();
    mt_abandon_threads_caches();
    mt_note_own_trace(NULL);
    mt_abandon_worth();
    mt_forget_summary();
    mt_ranges_await_trace();
    mt_abandon_sampler();
    mt_abandon_host_sampler();
    mt_abandon_host_blocks();
    mt_abandon_pinned();
    mt_abandon_fingerprints();
    mt_abandon_native_stacks();
    mt_abandon_backward();
    mt_abandon_helper();
    mt_abandon_torch();
    mt_abandon_modules();
    mt_abandon_shapes();
}

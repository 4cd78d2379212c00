#include "interpose/attach/recording.h"

#include "interpose/attach/imports.h"
#include "interpose/attach/older.h"
#include "interpose/core/life_cycle.h"
#include "interpose/core/loader.h"
#include "interpose/core/ranges.h"
#include "interpose/core/recorder.h"
#include "interpose/cuda/driver.h"
#include "interpose/cuda/injection.h"
#include "interpose/cuda/ledger.h"
#include "interpose/cuda/pools.h"
#include "interpose/cuda/sampler.h"
#include "interpose/host/blocks.h"
#include "interpose/host/pinned.h"
#include "interpose/host/sampler.h"
#include "interpose/stack/unwinder.h"
#include "interpose/torch/helper.h"
#include "interpose/torch/library.h"
#include "interpose/torch/pluggable.h"
#include "interpose/torch/safe_points.h"
#include "interpose/torch/sleep.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t attached_in; /* so a forked child is not attached */

/* -1 if CUDA has not been started. */
static int count_devices(void) {
    int count;
    return mt_driver()->count_devices(&count) != 0 ? -1 : count < MT_MAX_DEVICES ? count : MT_MAX_DEVICES;
}

static void connect_to_job(int devices, mt_attach_client client) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_set_property(MT_RECORDED_BY, client == MT_FOR_PYTHON ? MT_BY_PYTHON : "attach");
    bool uses_gpu = false;
    for (unsigned device = 0; (int)device < devices; device++) {
        if (mt_has_primary_context(device)) {
            mt_watch_device(device);
            uses_gpu = true;
        }
    }
    if (mt_is_torch_loaded())
        (uses_gpu ? mt_connect_torch_on_gpu : mt_connect_torch_on_host)();
}

static void catch_up(void) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_record_open_ranges(true);
    mt_start_host_sampler();
    mt_await_fresh_samples();
}

/* Slow work is done before the hooks begin to record, or on this thread, so that the job never waits. */
static const char *begin(const char *folder, mt_attach_client client, mt_trace_path *trace) {
    int devices = count_devices();
    if (devices < 0 && client == MT_FOR_COMMAND)
        return "it has not used a GPU yet. Try again once it has";
    mt_subscribe_late(devices >= 0);
    mt_libunwind();
    if (mt_was_injected())
        mt_redirect_imports();

    mt_ledger_clear();
    mt_forget_pluggable_blocks();
    mt_forget_pool_segments();
    mt_clear_host_blocks();
    mt_clear_pinned();
    mt_forget_pool_totals();
    mt_sample_without_waits();
    mt_on_attach();
    mt_begin_restating();
    mt_wake();
    if (!mt_start_trace(folder, MT_TRACE_OF_ATTACH, trace)) {
        static char failure[256];
        snprintf(failure, sizeof failure, "it cannot write there (%s). Name another folder%s",
                 strerror(errno), client == MT_FOR_COMMAND ? " with -o" : "");
        mt_end_restating(false);
        mt_sleep_again();
        return failure;
    }
    bool has_torch = mt_is_torch_loaded();
    connect_to_job(devices, client);
    if (has_torch)
        mt_restate_from_outside();
    mt_end_restating(!has_torch);
    catch_up();
    return NULL;
}

const char *mt_begin_attach(const char *folder, mt_attach_client client, mt_trace_path *trace) {
    if (atomic_exchange(&attached_in, getpid()) == getpid())
        return "it is being recorded already, by memtrace attach or from Python. Wait until that ends";
    const char *failure = begin(folder, client, trace);
    if (failure)
        attached_in = 0;
    return failure;
}

bool mt_is_attached(void) {
    return attached_in == getpid();
}

void mt_end_attach(void) {
    mt_stop_host_sampler();
    mt_recorder_detach();
    mt_sleep_again();
    mt_await_samples(); /* Waits until the sampler has seen the trace end, and has left NVML. */
    attached_in = 0;
}

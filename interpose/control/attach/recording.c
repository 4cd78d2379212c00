#include "interpose/control/attach/recording.h"

#include "interpose/control/attach/imports.h"
#include "interpose/control/life_cycle.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/older.h"
#include "interpose/runtime/ranges.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/injection.h"
#include "interpose/sources/cuda/pools.h"
#include "interpose/sources/cuda/sampler.h"
#include "interpose/sources/host/sampler.h"
#include "interpose/stack/unwinder.h"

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
    MT_NOTIFY(attach_connects, uses_gpu);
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
    mt_has_unwinder();
    if (mt_was_injected())
        mt_redirect_imports();

    MT_NOTIFY(attach_prepares);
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
    connect_to_job(devices, client);
    mt_end_restating(!MT_ASK(lists_older_memory));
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
    MT_NOTIFY(detached);
    attached_in = 0;
}

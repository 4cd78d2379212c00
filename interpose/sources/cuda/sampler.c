#include "interpose/sources/cuda/sampler.h"

#include "base/clock.h"
#include "base/scope.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/own_threads.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/calls.h"
#include "interpose/sources/cuda/nvml.h"
#include "interpose/sources/cuda/pools.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PERIOD_MS = 100, TIMEOUT_MS = 2000, TRIES = 3, UNCHANGED_SAMPLES_SKIPPED = 9 };

typedef struct {
    _Atomic bool is_watched, was_awaited, is_stale;
    /* The rest is the thread's own. */
    bool is_open;
    unsigned skipped;
    mt_nvml_device nvml;
    mt_record latest;
    uint64_t ledger_changes;
} watched_device;

static watched_device devices[MT_MAX_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t asked, answered;
static uint64_t requests, answers;
static bool is_running, is_too_slow;
static _Atomic bool is_exiting, skips_waits;

static void await_round(bool is_last) {
    MT_LOCK(&lock);
    is_exiting |= is_last;
    uint64_t request = ++requests;
    struct timespec deadline = mt_deadline_after(TIMEOUT_MS * 1000);
    if (is_running)
        pthread_cond_signal(&asked);
    while (is_running && answers < request && (is_last || !is_too_slow))
        if (pthread_cond_timedwait(&answered, &lock, &deadline) == ETIMEDOUT) {
            is_too_slow = true;
            break;
        }
}

/* The thread must be out of CUDA and NVML before they tear themselves down. */
static void stop(void) {
    if (!mt_is_recording() || is_exiting)
        return;
    MT_GUARD(guard);
    if (guard.entered)
        await_round(true);
}

static void open_device(unsigned index) {
    static bool has_opened;
    char uuid[MT_UUID_TEXT_SIZE];
    mt_describe_device(index);
    mt_open_nvml_device(&devices[index].nvml, mt_device_uuid(index, uuid) ? uuid : NULL);
    devices[index].is_open = true;
    if (!has_opened) /* Registered again, to run before the exit handlers that NVML has just added. */
        atexit(stop);
    has_opened = true;
}

static bool is_repeat(const watched_device *device, const mt_record *sample) {
    return !device->is_stale && device->latest.type == MT_SAMPLE &&
           device->ledger_changes == mt_ledger_changes() &&
           memcmp(&device->latest.sample, &sample->sample, sizeof sample->sample) == 0;
}

/* False if a CUDA call changed memory meanwhile, so that the sample must be taken again. */
static bool try_sample(unsigned index) {
    watched_device *device = &devices[index];
    uint64_t mark;
    bool was_stale = device->is_stale;
    if (!mt_calls_are_quiet(&mark))
        return false;
    uint64_t pools = mt_measure_pools(index, true);
    mt_record sample = {.type = MT_SAMPLE, .sample.device = index};
    /* A copy, since a pid that is guessed from a changing ledger must not be kept. */
    mt_nvml_device nvml = device->nvml;
    mt_read_nvml(&nvml, mt_ledger_resident(index), &sample);
    if (mt_measure_pools(index, true) != pools)
        return false;
    if (is_repeat(device, &sample) && device->skipped++ < UNCHANGED_SAMPLES_SKIPPED)
        return true;
    if (!mt_ledger_emit_if(mt_calls_stayed_quiet, &mark, &sample))
        return false;
    if (was_stale)
        device->is_stale = false;
    device->nvml = nvml;
    device->latest = sample;
    device->ledger_changes = mt_ledger_changes();
    device->skipped = 0;
    return true;
}

static void sample_devices(void) {
    MT_GUARD(guard);
    for (unsigned index = 0; guard.entered && index < MT_MAX_DEVICES; index++) {
        if (!devices[index].is_watched)
            continue;
        if (!devices[index].is_open)
            open_device(index);
        for (int tries = 1; !try_sample(index) && tries < TRIES; tries++)
            usleep(1000);
    }
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "memtrace");
    mt_claim_thread(true);
    pthread_mutex_lock(&lock);
    while (is_running) {
        struct timespec next = mt_deadline_after(PERIOD_MS * 1000);
        while (answers == requests && pthread_cond_timedwait(&asked, &lock, &next) != ETIMEDOUT)
            continue;
        uint64_t request = requests;
        bool is_last = is_exiting;
        pthread_mutex_unlock(&lock);
        if (mt_is_recording())
            sample_devices();
        pthread_mutex_lock(&lock);
        answers = request;
        is_running = !is_last && mt_is_recording();
        pthread_cond_broadcast(&answered);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

static void prepare(void) {
    mt_init_monotonic_condition(&asked);
    mt_init_monotonic_condition(&answered);
    atexit(stop);
}

void mt_watch_device(unsigned device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    devices[device].is_watched = true;
    pthread_once(&once, prepare);
    MT_LOCK(&lock);
    if (!is_running && !is_exiting)
        is_running = mt_start_detached_thread(run);
}

/* These watch the device too. A wait is bounded, and after one that runs out there are no more. */
static void await_sample(unsigned device) {
    mt_watch_device(device);
    mt_await_samples();
}
MT_LISTEN(wants_gpu_sample, await_sample);

static void await_first_sample(unsigned device) {
    if (!devices[device].was_awaited && !atomic_exchange(&devices[device].was_awaited, true))
        await_sample(device);
}
MT_LISTEN(uses_device, await_first_sample);

void mt_await_samples(void) {
    if (!skips_waits)
        await_round(false);
}

static void sample_without_waits(void) {
    skips_waits = true;
}
MT_LISTEN(attach_prepares, sample_without_waits);

void mt_await_fresh_samples(void) {
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++) {
        devices[device].is_stale = true;
        if (devices[device].is_watched)
            mt_watch_device(device);
    }
    await_round(false);
    skips_waits = false;
}

bool mt_is_process_exiting(void) {
    return is_exiting;
}

/* In a forked child, which has no such thread. */
static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    is_running = false;
}
MT_LISTEN(forked, reset_in_child);
MT_LISTEN(wants_gpu_samples, mt_await_samples);

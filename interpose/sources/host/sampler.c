#include "interpose/sources/host/sampler.h"

#include "base/cgroup.h"
#include "base/scope.h"
#include "interpose/runtime/descriptor.h"
#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/host_settings.h"
#include "interpose/runtime/own_threads.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/host/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* In microseconds. */
enum { PERIOD = 100000, LONGEST_SILENCE = 1000000, SHORTEST_INTERVAL = 5000, TIMEOUT = 50000 };

enum { LEAST_RISE = 8 << 20, LEAST_NEWS = 256 << 10, SAMPLES_TO_BE_STILL = 8 };

typedef struct {
    mt_process_tree tree;
    mt_usage usage;
    mt_cgroup cgroup;
    mt_budget budget;
    mt_host_sample recorded;
    int64_t recorded_at, beaten_at;
    uint64_t free_at_sample;
    bool leads;
} sampler;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t asked, answered;
static uint64_t requests, answers;
static bool is_running, is_stopping;
static _Atomic bool takes_requests;
static _Atomic unsigned samples_without_news;
static _Atomic uint64_t lowest_since_sample, highest;
static mt_descriptor root_folder;

/* The rank that gets this file lock samples for all. The lock ends with its holder. Without flock, all
 * sample. */
static bool take_lead(void) {
    return flock(mt_descriptor_number(&root_folder), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

static void record_member(mt_member *member) {
    bool was_recorded = member->recorded_name != 0;
    uint32_t name = member->is_gone ? 0 : mt_define_vital_string(member->name);
    if (name == member->recorded_name &&
        (!was_recorded || distance(member->private_bytes, member->recorded_bytes) < LEAST_NEWS))
        return;
    member->recorded_name = name;
    member->recorded_bytes = member->private_bytes;
    mt_emit(&(mt_record){
        .type = MT_HOST_PROCESS,
        .process = {(uint64_t)member->pid, (uint64_t)member->parent, name, member->private_bytes}});
}

static bool is_news(const mt_host_sample *now, const mt_host_sample *before) {
    return now->oom_kills != before->oom_kills ||
           distance(now->anonymous, before->anonymous) + distance(now->shared_mapped, before->shared_mapped) +
                   distance(now->shared_open, before->shared_open) + distance(now->swap, before->swap) >=
               LEAST_NEWS;
}

static void take_sample(sampler *own, int64_t now) {
    int64_t began = mt_clock(CLOCK_THREAD_CPUTIME_ID);
    mt_record record = {.type = MT_HOST_SAMPLE};
    mt_refresh_tree(&own->tree);
    mt_sample_cgroup(&own->cgroup, &record.host);
    mt_spend(&own->budget, mt_clock(CLOCK_THREAD_CPUTIME_ID) - began);
    mt_measure_tree(&own->usage, &own->tree, &record.host);

    MT_GUARD(guard);
    if (!guard.entered || own->tree.members.count == 0)
        return;
    MT_EACH(member, own->tree.members)
        record_member(member);
    bool has_news = is_news(&record.host, &own->recorded);
    samples_without_news = has_news ? 0 : samples_without_news + 1;
    if (has_news || now - own->recorded_at >= LONGEST_SILENCE) {
        own->recorded = record.host;
        own->recorded_at = now;
        mt_emit(&record);
    }
}

/* A sample takes a hundred times as long as this look at the machine's free memory. */
static bool has_nothing_moved(sampler *own, int64_t now) {
    struct sysinfo machine = {0};
    sysinfo(&machine);
    uint64_t free_bytes = ((uint64_t)machine.freeram + machine.freeswap) * machine.mem_unit;
    if (samples_without_news >= SAMPLES_TO_BE_STILL && now - own->recorded_at < LONGEST_SILENCE &&
        distance(free_bytes, own->free_at_sample) < LEAST_RISE)
        return true;
    own->free_at_sample = free_bytes;
    return false;
}

static void take_turn(sampler *own, bool was_asked, bool is_last) {
    int64_t now = mt_clock(CLOCK_MONOTONIC);
    own->leads = own->leads || take_lead();
    if (own->leads &&
        (is_last || (mt_can_afford(&own->budget, 0, now) && (was_asked || !has_nothing_moved(own, now)))))
        take_sample(own, now);
    MT_GUARD(guard);
    /* Heartbeats tell which rank was the first to die. */
    if (guard.entered && now - own->beaten_at >= PERIOD / 2) {
        own->beaten_at = now;
        mt_emit(&(mt_record){.type = MT_HEARTBEAT});
    }
}

static void prepare(sampler *own) {
    mt_claim_thread(!mt_use_own_descriptors());
    own->tree.root = mt_find_root();
    own->budget = (mt_budget){.one_in = 200, .most_credit = 200000};
    char path[32];
    snprintf(path, sizeof path, "/proc/%ld", own->tree.root);
    root_folder = mt_keep_descriptor(open(path, O_RDONLY | O_CLOEXEC));
    mt_find_cgroup("/proc/self", &own->cgroup);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_set_number("root", own->tree.root);
    mt_set_property("cgroup", own->cgroup.own);
    mt_set_number("cgroup_inode", (long long)mt_cgroup_inode(own->cgroup.own));
    mt_set_number("oom_kills", (long long)mt_oom_kills(own->cgroup.own));
}

/* Returns the request that the turn will answer. */
static uint64_t await_turn(bool *is_last) {
    struct timespec next = mt_deadline_after(PERIOD);
    MT_LOCK(&lock);
    while (answers == requests && pthread_cond_timedwait(&asked, &lock, &next) != ETIMEDOUT)
        continue;
    uint64_t request = requests;
    *is_last = is_stopping || !mt_is_recording();
    return request;
}

static void answer(uint64_t request, bool goes_on) {
    MT_LOCK(&lock);
    answers = request;
    is_running = goes_on;
    pthread_cond_broadcast(&answered);
}

static void *run(void *unused) {
    static sampler own;
    pthread_setname_np(pthread_self(), "memtrace-host");
    memset(&own, 0, sizeof own);
    prepare(&own);
    for (bool is_last = false; !is_last;) {
        uint64_t request = await_turn(&is_last);
        take_turn(&own, request != answers, is_last);
        if (is_last) {
            mt_close_descriptor(&root_folder);
            mt_process_tree_free(&own.tree);
        }
        bool reads_rollups = !is_last && own.leads && mt_are_rollups_due(&own.usage, &own.tree);
        bool has_credit = !is_last && own.leads && own.budget.debt < own.budget.most_credit / 2;
        takes_requests = has_credit && !reads_rollups;
        answer(request, !is_last);
        if (reads_rollups) {
            mt_read_rollups(&own.usage, &own.tree);
            takes_requests = has_credit;
        }
    }
    return unused;
}

static void ask(bool waits, bool is_last) {
    MT_KEEP_ERRNO;
    struct timespec deadline = mt_deadline_after(is_last ? 10 * TIMEOUT : TIMEOUT);
    MT_LOCK(&lock);
    uint64_t request = ++requests;
    is_stopping |= is_last && is_running;
    if (is_running)
        pthread_cond_signal(&asked);
    while (waits && is_running && answers < request &&
           pthread_cond_timedwait(&answered, &lock, &deadline) == 0)
        continue;
}

void mt_start_host_sampler(void) {
    if (!mt_records_host())
        return;
    pthread_mutex_lock(&lock);
    bool starts = !is_running;
    if (starts) {
        mt_init_monotonic_condition(&asked);
        mt_init_monotonic_condition(&answered);
        is_stopping = false;
        samples_without_news = 0;
        lowest_since_sample = highest = 0;
        is_running = mt_start_detached_thread(run);
    }
    pthread_mutex_unlock(&lock);
    if (starts) {
        mt_check_host_settings();
        mt_set_number("host_threshold", (long long)mt_smallest_host_tensor);
        ask(true, false); /* So that even a job that dies at once has a sample. */
    }
}

void mt_stop_host_sampler(void) {
    /* Entering fails if a signal handler called exit inside a hook, which may hold the lock. */
    MT_GUARD(guard);
    if (guard.entered)
        ask(true, true);
}

void mt_ask_for_host_sample(void) {
    static _Atomic int64_t asked_at;
    int64_t now = takes_requests ? mt_clock(CLOCK_MONOTONIC) : 0;
    if (now - asked_at >= SHORTEST_INTERVAL) {
        asked_at = now;
        ask(false, false);
    }
}

/* While memory stands still, the samples by the clock are enough. */
static void on_end_of_step(void) {
    if (samples_without_news < SAMPLES_TO_BE_STILL)
        mt_ask_for_host_sample();
}
MT_LISTEN(step_ends, on_end_of_step);

/* Waits briefly for a sample, if this process's tensors have risen to about their highest. */
static void sample_if_high(void) {
    uint64_t bytes = mt_host_bytes(), lowest = lowest_since_sample;
    if (bytes < lowest)
        lowest_since_sample = bytes;
    if (bytes < lowest + LEAST_RISE + bytes / 200 || bytes < highest - highest / 100 || !takes_requests)
        return;
    lowest_since_sample = bytes;
    highest = mt_larger(bytes, highest);
    ask(true, false);
}
MT_LISTEN(host_tensors_will_change, sample_if_high);

static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    is_running = false;
    takes_requests = false;
    mt_close_descriptor(&root_folder);
}
MT_LISTEN(forked, reset_in_child);

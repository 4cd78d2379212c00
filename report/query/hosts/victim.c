#include "report/query/hosts/victim.h"

enum { SOON_AFTER = 3000000 }; /* a last sign of life, in microseconds */

/* What a job can take between two samples. */
#define SUDDEN_NEED (INT64_C(1) << 30)

static bool is_same_cgroup(const mt_host_log *a, const mt_host_log *b) {
    return a->cgroup == b->cgroup && a->cgroup_inode == b->cgroup_inode;
}

static int64_t counter_at(const mt_machine *machine, const mt_host_log *rank, uint64_t time) {
    int64_t count = (int64_t)rank->first_oom_kills;
    for (size_t i = 0; i < machine->logs.count; i++) {
        const mt_host_log *log = machine->logs.items[i];
        int64_t seen = is_same_cgroup(log, rank) ? mt_series_at(&log->oom_kills, time) : 0;
        count = seen > count ? seen : count;
    }
    return count;
}

/* A tensor counts from when it is asked for, but is resident only once it has been filled. */
bool mt_was_near_limit(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_figures *last = mt_highest_between(machine, log->alive_until, log->alive_until);
    int64_t asked_since = mt_series_at(&log->tensors, log->alive_until) - last->total;
    return last->room <= SUDDEN_NEED + last->limit / 10 + (asked_since > 0 ? asked_since : 0);
}

/* What the counter says long afterwards may be of another job, so that counts only if memory was short. */
static bool did_counter_rise(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_log *rank = mt_rank_of(machine, log);
    int64_t before = counter_at(machine, rank, log->alive_until - MT_SHORTLY_BEFORE);
    return counter_at(machine, rank, log->alive_until + SOON_AFTER) > before ||
           (!log->is_worker && (log->ending->oom_kills_witnessed > before ||
                                (log->ending->oom_kills_now > before && mt_was_near_limit(machine, log))));
}

static bool has_called_exec(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_log *latest = mt_log_of(machine, log->pid, MT_NEVER);
    return latest != log && latest->process_start == log->process_start;
}

/* When one rank fails, its launcher or its peers' collectives end the rest. */
static bool follows_failure(const mt_host_log *log, const mt_host_logs *all) {
    for (size_t i = 0; i < all->count; i++) {
        const mt_host_log *peer = all->items[i];
        uint64_t end = peer->ending->is_silent || peer->ending->how == MT_ENDED_STOPPED
                           ? peer->ending->last_sign
                           : peer->ending->failed_at;
        if (peer != log && !peer->is_worker && log->world_size != 1 && end > log->began_at &&
            end < log->ending->last_sign &&
            (peer->ending->how != MT_ENDED_STOPPED || end + MT_SHORTLY_BEFORE < log->ending->last_sign))
            return true;
    }
    return false;
}

const mt_host_log *mt_find_victim(const mt_machine *machine, const mt_host_logs *all) {
    mt_host_log *by_kernel = NULL, *first = NULL;
    for (size_t i = 0; i < machine->logs.count; i++) {
        mt_host_log *log = machine->logs.items[i];
        if (!log->ending->is_silent || has_called_exec(machine, log))
            continue;
        if ((!by_kernel || log->alive_until < by_kernel->alive_until) && did_counter_rise(machine, log))
            by_kernel = log;
        if (log->is_helper || (!log->is_worker && follows_failure(log, all)))
            log->ending->how = MT_ENDED_STOPPED;
        else if (!log->is_worker && (!first || log->ending->last_sign > first->ending->last_sign))
            first = log;
    }
    mt_host_log *victim = by_kernel ? by_kernel : first;
    if (victim)
        victim->ending->how = by_kernel ? MT_ENDED_OOM_KILLED : MT_ENDED_KILLED;
    return victim;
}

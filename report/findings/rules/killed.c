/* A process ended with no record of its exit. Of several, this names the one whose death came first. */
#include "report/findings/rules.h"

#include <inttypes.h>

/* Around a last sign of life, in microseconds. */
enum { SHORTLY_BEFORE = 300000, SOON_AFTER = 3000000, UNTIL_NEXT_SAMPLE = 150000 };

enum { SITES_NAMED = 4 };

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
static bool was_near_limit(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_figures *last = mt_highest_between(machine, log->alive_until, log->alive_until);
    int64_t asked_since = mt_series_at(&log->tensors, log->alive_until) - last->total;
    return last->room <= SUDDEN_NEED + last->limit / 10 + (asked_since > 0 ? asked_since : 0);
}

/* What the counter says long afterwards may be of another job, so that counts only if memory was short. */
static bool did_counter_rise(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_log *rank = mt_rank_of(machine, log);
    int64_t before = counter_at(machine, rank, log->alive_until - SHORTLY_BEFORE);
    return counter_at(machine, rank, log->alive_until + SOON_AFTER) > before ||
           (!log->is_worker && (log->ending->oom_kills_witnessed > before ||
                                (log->ending->oom_kills_now > before && was_near_limit(machine, log))));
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
            (peer->ending->how != MT_ENDED_STOPPED || end + SHORTLY_BEFORE < log->ending->last_sign))
            return true;
    }
    return false;
}

static mt_host_log *find_victim(const mt_machine *machine, const mt_host_logs *all) {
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

static const char *cause_words(const mt_machine *machine, const mt_host_log *victim,
                               const mt_holdings *then) {
    const char *who =
        victim->world_size == 1 && !victim->is_worker ? "The job" : mt_format("Rank %" PRId64, victim->rank);
    if (victim->is_worker)
        who = mt_format("A worker of rank %" PRId64 " (pid %" PRId64 ")", victim->rank, victim->pid);
    const char *when = victim->uses_torch ? mt_format(" in %s", mt_when_words(then->step, then->phase)) : "";
    if (victim->ending->how == MT_ENDED_OOM_KILLED)
        return mt_format("%s was killed by the kernel for want of RAM%s: its cgroup's OOM counter rose.", who,
                         when);
    return mt_format("%s ended without warning%s: it was killed, or crashed. %s", who, when,
                     was_near_limit(machine, victim)
                         ? "RAM was short, so check dmesg for the OOM killer."
                         : "No kill by the kernel was seen, and RAM was not short.");
}

static const char *sites_words(const mt_host_tensors *tensors) {
    const char *list = "";
    for (size_t i = 0; i < tensors->sites.count && i < SITES_NAMED; i++) {
        const mt_site_row *row = &tensors->sites.items[i];
        if (row->bytes >= tensors->bytes / 20)
            list = mt_listed(list,
                             mt_format("%s from %s", mt_size_words(row->bytes), mt_site_words(&row->site)));
    }
    return tensors->bytes
               ? mt_format(", with %s in tensors%s%s", mt_size_words(tensors->bytes), *list ? ": " : "", list)
               : "";
}

static mt_error find_kill(mt_host_search *search) {
    const mt_machine *machine = search->machine;
    const mt_host_log *victim = find_victim(machine, search->all_logs);
    if (!victim)
        return NULL;
    uint64_t killed_at = search->killed_at = victim->alive_until;
    const mt_host_figures *last = mt_highest_between(
        machine, victim->is_worker ? killed_at - SHORTLY_BEFORE : killed_at, killed_at + UNTIL_NEXT_SAMPLE);
    mt_holdings holdings;
    mt_error error = mt_take_holdings(machine, NULL, killed_at, false, &holdings);
    mt_host_tensors tensors = mt_sum_holdings(&holdings);
    const char *text =
        mt_format("%s The job then held %s of the host's %s%s. The true peak is at least the one seen.",
                  cause_words(machine, victim, &holdings), mt_size_words(last->total),
                  mt_size_words(last->limit), sites_words(&tensors));
    *MT_APPEND(*search->findings) =
        (mt_finding){&mt_killed_rule.kind, text, .rank = victim->rank, .bytes = last->total,
                     .site = tensors.sites.count ? tensors.sites.items[0].site : (mt_site){.at.file = NULL}};
    mt_host_tensors_free(&tensors);
    mt_holdings_free(&holdings);
    return error;
}

const mt_rule mt_killed_rule = {{"killed", MT_FATAL, .is_alarm = true}, .on_host = find_kill};

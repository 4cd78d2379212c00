/* A process ended with no record of its exit. Of several, this names the one whose death came first. */
#include "report/findings/rules.h"
#include "report/query/hosts/endings.h"

enum { UNTIL_NEXT_SAMPLE = 150000 }; /* in microseconds */
enum { SITES_NAMED = 4 };

static const char *cause_words(const mt_machine *machine, const mt_host_log *victim,
                               const mt_host_allocations *then) {
    const char *who =
        victim->world_size == 1 && !victim->is_worker ? "The job" : mt_format("Rank %" PRId64, victim->rank);
    if (victim->is_worker)
        who = mt_format("A worker of rank %" PRId64 " (pid %" PRId64 ")", victim->rank, victim->pid);
    const char *when =
        victim->has_allocator ? mt_format(" in %s", mt_when_words(then->step, then->phase)) : "";
    if (victim->ending->how == MT_ENDED_OOM_KILLED)
        return mt_format("%s was killed by the kernel for want of RAM%s: its cgroup's OOM counter rose.", who,
                         when);
    return mt_format("%s ended without warning%s: it was killed, or crashed. %s", who, when,
                     mt_was_near_limit(machine, victim)
                         ? "RAM was short, so check dmesg for the OOM killer."
                         : "No kill by the kernel was seen, and RAM was not short.");
}

static const char *sites_words(const mt_host_tensors *tensors) {
    const char *list = "";
    MT_EACH(row, *MT_FIRST(tensors->sites, SITES_NAMED))
        if (row->bytes >= tensors->bytes / 20)
            list = mt_listed(list,
                             mt_format("%s from %s", mt_size_words(row->bytes), mt_site_words(&row->site)));
    return tensors->bytes
               ? mt_format(", with %s in tensors%s%s", mt_size_words(tensors->bytes), *list ? ": " : "", list)
               : "";
}

static mt_error find_kill(mt_host_search *search) {
    const mt_machine *machine = search->machine;
    const mt_host_log *victim = mt_find_victim(machine, search->all_logs);
    if (!victim)
        return NULL;
    uint64_t killed_at = search->killed_at = victim->alive_until;
    const mt_host_figures *last =
        mt_highest_between(machine, victim->is_worker ? killed_at - MT_SHORTLY_BEFORE : killed_at,
                           killed_at + UNTIL_NEXT_SAMPLE);
    mt_host_allocations live;
    mt_error error = mt_host_allocations_at(machine, NULL, killed_at, false, &live);
    mt_host_tensors tensors = mt_sum_host_allocations(&live);
    const char *text =
        mt_format("%s The job then held %s of the host's %s%s. The true peak is at least the one seen.",
                  cause_words(machine, victim, &live), mt_size_words(last->total), mt_size_words(last->limit),
                  sites_words(&tensors));
    *MT_APPEND(*search->findings) =
        (mt_finding){&mt_killed_rule.kind, text, .rank = victim->rank, .bytes = last->total,
                     .site = tensors.sites.count ? tensors.sites.items[0].site : (mt_site){.at.file = NULL}};
    mt_host_tensors_free(&tensors);
    mt_host_allocations_free(&live);
    return error;
}

const mt_rule mt_killed_rule = {{"killed", MT_FATAL, .is_alarm = true}, .on_host = find_kill};

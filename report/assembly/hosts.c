#include "report/assembly/hosts.h"

#include "report/findings/findings.h"
#include "report/query/hosts/endings.h"

/* Malloc keeps much of what is freed, so the total stays level while tensors come and go. All that is within
 * this part of the highest counts as the one peak. */
enum { PEAK_IN_MARGINS = 20 };

enum { LAST_STARTUP_STEP = 2, LOGS_SEARCHED = 8 };

static int64_t tensors_at(const mt_machine *machine, uint64_t time) {
    int64_t bytes = 0;
    for (size_t i = 0; i < machine->logs.count; i++)
        if (mt_was_alive_at(machine->logs.items[i], time))
            bytes += mt_series_at(&machine->logs.items[i]->tensors, time);
    return bytes;
}

/* By the sample before it, or the one after: a tensor is resident only once it has been filled. */
static bool is_near_peak(const mt_machine *machine, uint64_t time, int64_t peak) {
    const mt_host_figures *after = machine->course.items, *last = after + machine->course.count - 1;
    while (after < last && after->time < time)
        after++;
    const mt_host_figures *before = after > machine->course.items && after->time > time ? after - 1 : after;
    return (before->total > after->total ? before->total : after->total) >= peak - peak / PEAK_IN_MARGINS;
}

typedef struct {
    int64_t highest;
    const mt_host_log *log;
} contender;

/* The time in the peak at which most was in tensors. */
static uint64_t fullest_time(const mt_machine *machine, const mt_host_figures *peak) {
    MT_LIST(contender) contenders = {0};
    for (size_t i = 0; i < machine->logs.count; i++) {
        const mt_host_log *log = machine->logs.items[i];
        *MT_APPEND(contenders) = (contender){mt_series_ceiling(&log->tensors, 0, MT_NEVER), log};
    }
    MT_SORT(contenders, mt_largest_first);
    uint64_t best = peak->time;
    int64_t most = tensors_at(machine, best), enough = most + peak->total / 1000;
    for (size_t i = 0; i < contenders.count && i < LOGS_SEARCHED; i++) {
        const mt_series *tensors = &contenders.items[i].log->tensors;
        for (size_t point = 0; point < tensors->points.count; point++) {
            uint64_t time = tensors->points.items[point].high_at;
            int64_t bytes = is_near_peak(machine, time, peak->total) ? tensors_at(machine, time) : 0;
            if (bytes > most && bytes > enough) {
                most = bytes;
                best = time;
            }
        }
    }
    free(contenders.items);
    return best;
}

static void split_at_steady_state(const mt_machine *machine, mt_host *host) {
    for (size_t i = 0; i < machine->logs.count; i++) {
        const mt_host_log *log = machine->logs.items[i];
        for (size_t k = 0; k < log->step_ends.count && !log->is_worker; k++)
            if (log->step_ends.items[k].step == LAST_STARTUP_STEP &&
                log->step_ends.items[k].time > host->steady_from)
                host->steady_from = log->step_ends.items[k].time;
    }
    host->startup = mt_highest_between(machine, 0, host->steady_from ? host->steady_from : MT_NEVER)->total;
    host->steady =
        host->steady_from ? mt_highest_between(machine, host->steady_from, MT_NEVER)->total : MT_UNKNOWN;
}

static void list_processes(const mt_machine *machine, mt_host *host) {
    for (size_t i = 0; i < machine->processes.count; i++) {
        const mt_machine_process *process = &machine->processes.items[i];
        *MT_APPEND(host->processes) = (mt_host_process){
            mt_series_ceiling(&process->log.private_bytes, 0, MT_NEVER), process->log.pid,
            process->rank ? process->rank->rank : MT_UNKNOWN, process->log.name, process->unexplained_growth};
    }
    MT_SORT(host->processes, mt_largest_first);
}

static mt_error describe_host(const mt_machine *machine, bool with_stacks, mt_host *host) {
    host->hostname = machine->hostname;
    host->peak = *mt_highest_between(machine, 0, MT_NEVER);
    for (size_t i = 0; i < machine->logs.count; i++)
        if (machine->logs.items[i]->threshold > host->threshold)
            host->threshold = machine->logs.items[i]->threshold;
    for (size_t i = 0; i < machine->course.count; i++)
        *MT_APPEND(host->course) = machine->course.items[i];
    split_at_steady_state(machine, host);
    list_processes(machine, host);
    mt_host_allocations live;
    mt_error error =
        mt_host_allocations_at(machine, NULL, fullest_time(machine, &host->peak), with_stacks, &live);
    host->step = live.step;
    host->phase = live.phase;
    host->tensors = mt_sum_host_allocations(&live);
    mt_host_allocations_free(&live);
    return error;
}

static void settle_endings(mt_gpus *gpus) {
    MT_EACH(gpu, *gpus)
    gpu->ended = gpu->index->ending.how;
}

static mt_error examine(mt_machine *machine, const mt_host_logs *logs, bool is_fullest, bool with_stacks,
                        mt_report *report) {
    mt_host_search search = {machine, logs, .findings = &report->host_findings};
    mt_error error = mt_apply_host_rules(&search);
    if (!error && is_fullest) {
        report->host = mt_allocate(1, sizeof *report->host);
        report->host->is_lower_bound = search.killed_at != 0;
        for (size_t i = 0; i < search.notes.count; i++)
            *MT_APPEND(report->host->notes) = search.notes.items[i];
        error = describe_host(machine, with_stacks, report->host);
    }
    free(search.notes.items);
    return error;
}

mt_error mt_add_hosts(const mt_host_logs *logs, bool with_stacks, mt_report *report) {
    mt_mark_helpers(logs);
    mt_machines machines = mt_gather_machines(logs);
    size_t fullest = 0;
    for (size_t i = 1; i < machines.count; i++)
        if (mt_highest_between(&machines.items[i], 0, MT_NEVER)->total >
            mt_highest_between(&machines.items[fullest], 0, MT_NEVER)->total)
            fullest = i;
    mt_error error = NULL;
    for (size_t i = 0; i < machines.count && !error; i++)
        error = examine(&machines.items[i], logs, i == fullest, with_stacks, report);
    settle_endings(&report->gpus);
    settle_endings(&report->idle_gpus);
    mt_machines_free(&machines);
    return error;
}

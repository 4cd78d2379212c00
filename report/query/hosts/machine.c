#include "report/query/hosts/machine.h"

/* A process is sampled up to this long before its first tensor, or after its last; in microseconds. */
enum { SAMPLING_DELAY = 200000, DEEPEST_TREE = 16 };

/* Each task of a scheduler is a tree of its own. Within one, a single rank samples at a time. */
static mt_host_sample sum_trees(const mt_host_logs *ranks, uint64_t time) {
    mt_host_sample sum = {0};
    uint64_t latest = 0;
    mt_keys roots = {0};
    MT_EACH_POINTER(log, *ranks) {
        const mt_series_point *point =
            mt_was_alive_at(log, time) ? mt_series_point_at(&log->samples, time) : NULL;
        if (!point || !mt_is_new_key(&roots, &log->root, sizeof log->root))
            continue;
        mt_host_sample own = *(const mt_host_sample *)mt_detail_of(&log->samples, point), before = sum;
        if (point->high_at >= latest) {
            sum = own;
            latest = point->high_at;
        }
        sum.anonymous = before.anonymous + own.anonymous;
        sum.shared_mapped = before.shared_mapped + own.shared_mapped;
        sum.shared_open = before.shared_open + own.shared_open;
        sum.swap = before.swap + own.swap;
    }
    mt_keys_free(&roots);
    return sum;
}

mt_host_figures mt_host_figures_at(const mt_host_logs *ranks, uint64_t time) {
    int64_t pinned[MT_PINNED_PLACES] = {0}, shared_tensors = 0;
    MT_EACH_POINTER(log, *ranks) {
        for (size_t place = 0; mt_was_alive_at(log, time) && place < MT_PINNED_PLACES; place++)
            pinned[place] += mt_series_at(&log->pinned[place], time);
        if (mt_was_alive_at(log, time))
            shared_tensors = mt_higher(shared_tensors, mt_series_at(&log->shared_tensors, time));
    }
    mt_host_sample sum = sum_trees(ranks, time);
    mt_host_figures figures = {
        .time = time,
        .anonymous = mt_higher((int64_t)sum.anonymous - pinned[MT_PINNED_IN_ANONYMOUS], 0),
        /* Three views of the same pages, so the highest counts none twice. */
        .shared = mt_higher((int64_t)sum.shared_mapped - pinned[MT_PINNED_IN_SHARED],
                            mt_higher((int64_t)sum.shared_open, shared_tensors)),
        .pinned = pinned[MT_PINNED_IN_ANONYMOUS] + pinned[MT_PINNED_IN_SHARED] + pinned[MT_PINNED_ELSEWHERE],
        .swap = (int64_t)sum.swap,
        .page_cache = (int64_t)sum.page_cache,
        .shared_cache = (int64_t)sum.shared_cache,
        .limit = (int64_t)sum.limit,
        .room = (int64_t)sum.room,
    };
    figures.total = figures.anonymous + figures.shared + figures.pinned;
    return figures;
}

static int by_time(const void *a, const void *b) {
    return mt_compare(((const mt_host_figures *)a)->time, ((const mt_host_figures *)b)->time);
}

static void trace_course(mt_machine *machine) {
    mt_host_logs ranks = {0};
    MT_EACH_POINTER(log, machine->logs)
        if (!log->is_worker)
            *MT_APPEND(ranks) = log;
    mt_keys times = {0};
    MT_EACH_POINTER(rank, ranks) {
        MT_EACH(point, rank->samples.points) {
            uint64_t time = point->high_at;
            mt_host_figures *figures = MT_ROW(machine->course, times, time);
            if (!figures->time)
                *figures = mt_host_figures_at(&ranks, time);
        }
    }
    MT_SORT(machine->course, by_time);
    mt_keys_free(&times);
    free(ranks.items);
}

static int by_pid_then_time(const void *a, const void *b) {
    const mt_host_log *first = *(const mt_host_log *const *)a, *second = *(const mt_host_log *const *)b;
    return first->pid != second->pid ? mt_compare((uint64_t)first->pid, (uint64_t)second->pid)
                                     : mt_compare(first->began_at, second->began_at);
}

mt_host_log *mt_log_of(const mt_machine *machine, int64_t pid, uint64_t time) {
    const mt_host_log wanted = {.pid = pid, .began_at = time}, *key = &wanted;
    size_t low = 0, high = machine->logs.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (by_pid_then_time((const void *)&machine->logs.items[middle], (const void *)&key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && machine->logs.items[low - 1]->pid == pid ? machine->logs.items[low - 1] : NULL;
}

static void add_samples(mt_machine_process *process, const mt_process_log *more, uint64_t until) {
    MT_EACH(point, more->private_bytes.points) {
        mt_series_add(&process->log.private_bytes, point->first_at, point->low, NULL);
        mt_series_add(&process->log.private_bytes, point->high_at, point->high, NULL);
        mt_series_add(&process->log.private_bytes, point->last_at, point->last, NULL);
    }
    process->log.name = more->name;
    process->log.gone_at = more->gone_at;
    process->seen_until = more->gone_at ? more->gone_at : until;
}

static int by_first_sample(const void *a, const void *b) {
    const mt_series *first = &(*(const mt_host_log *const *)a)->samples,
                    *second = &(*(const mt_host_log *const *)b)->samples;
    return mt_compare(first->points.items[0].first_at, second->points.items[0].first_at);
}

static void list_processes(mt_machine *machine) {
    mt_host_logs samplers = {0};
    MT_EACH_POINTER(log, machine->logs)
        if (log->samples.points.count > 0)
            *MT_APPEND(samplers) = log;
    MT_SORT(samplers, by_first_sample);
    MT_LIST(size_t) latest = {0}; /* a place among the processes, plus one */
    mt_keys pids = {0};
    MT_EACH_POINTER(sampler, samplers) {
        MT_EACH(seen, sampler->processes) {
            if (seen->private_bytes.points.count == 0)
                continue;
            size_t *place = MT_ROW(latest, pids, seen->pid);
            if (!*place || machine->processes.items[*place - 1].log.gone_at) {
                *MT_APPEND(machine->processes) =
                    (mt_machine_process){{.pid = seen->pid, .parent = seen->parent},
                                         .seen_at = seen->private_bytes.points.items[0].first_at};
                *place = machine->processes.count;
            }
            add_samples(&machine->processes.items[*place - 1], seen, sampler->ending->last_sign);
        }
    }
    mt_keys_free(&pids);
    free(latest.items);
    free(samplers.items);
}

static int64_t parent_of(const mt_machine *machine, int64_t pid) {
    MT_EACH(process, machine->processes)
        if (process->log.pid == pid)
            return process->log.parent;
    return MT_UNKNOWN;
}

static const mt_host_log *rank_from(const mt_machine *machine, int64_t pid, uint64_t time) {
    for (int depth = 0; depth < DEEPEST_TREE && pid > 0; depth++) {
        const mt_host_log *log = mt_log_of(machine, pid, time);
        if (log && !log->is_worker)
            return log;
        pid = log ? log->parent : parent_of(machine, pid);
    }
    return NULL;
}

const mt_host_log *mt_rank_of(const mt_machine *machine, const mt_host_log *log) {
    const mt_host_log *rank = log->is_worker ? rank_from(machine, log->parent, MT_NEVER) : NULL;
    return rank ? rank : log;
}

static void link_processes(mt_machine *machine) {
    MT_EACH(process, machine->processes) {
        mt_host_log *own = mt_log_of(machine, process->log.pid, process->seen_until);
        process->own =
            own && (own->ending->last_sign + SAMPLING_DELAY >= process->seen_at || !process->log.gone_at)
                ? own
                : NULL;
        process->rank =
            process->own && !own->is_worker ? own : rank_from(machine, process->log.parent, MT_NEVER);
        uint64_t delay = process->own && own->ending->how == MT_ENDED_EXIT ? SAMPLING_DELAY : 0;
        if (process->own && own->is_worker && process->seen_until > own->alive_until + delay)
            own->alive_until = process->seen_until - delay;
    }
    MT_EACH_POINTER(log, machine->logs)
        log->rank = mt_rank_of(machine, log)->rank;
}

static void free_machine(mt_machine *machine) {
    MT_EACH(process, machine->processes)
        mt_series_free(&process->log.private_bytes);
    free(machine->processes.items);
    free(machine->course.items);
    free(machine->logs.items);
}

mt_machines mt_gather_machines(const mt_host_logs *logs) {
    mt_machines all = {0}, sampled = {0};
    mt_keys names = {0};
    MT_EACH_POINTER(log, *logs) {
        mt_machine *machine = MT_ROW(all, names, log->hostname);
        machine->hostname = log->hostname;
        *MT_APPEND(machine->logs) = log;
    }
    MT_EACH(machine, all) {
        MT_SORT(machine->logs, by_pid_then_time);
        trace_course(machine);
        list_processes(machine);
        link_processes(machine);
        if (machine->course.count > 0)
            *MT_APPEND(sampled) = *machine;
        else
            free_machine(machine);
    }
    mt_keys_free(&names);
    free(all.items);
    return sampled;
}

void mt_machines_free(mt_machines *machines) {
    MT_EACH(machine, *machines)
        free_machine(machine);
    free(machines->items);
}

const mt_host_figures *mt_highest_between(const mt_machine *machine, uint64_t from, uint64_t to) {
    const mt_host_figures *highest = machine->course.items, *end = highest + machine->course.count;
    for (const mt_host_figures *figures = highest; figures < end && figures->time <= to; figures++)
        if (figures->time <= from || figures->total > highest->total)
            highest = figures;
    return highest;
}

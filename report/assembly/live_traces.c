#include "report/assembly/live_traces.h"

#include <errno.h>

static void forget_devices(mt_live_trace *trace) {
    for (unsigned number = 0; number < MT_MAX_DEVICES; number++) {
        mt_live_device *device = trace->devices[number];
        if (!device)
            continue;
        mt_live_gpu_free(&device->gpu);
        free(device->long_lived.places.items);
        free(device);
        trace->devices[number] = NULL;
    }
}

static void drop(mt_live_trace *trace) {
    forget_devices(trace);
    mt_index_free(trace->index);
    *trace = (mt_live_trace){.path = trace->path};
}

static void start_afresh(mt_live_trace *trace) {
    drop(trace);
    trace->index = mt_new_index(trace->path);
}

/* A trace is empty or cut for a moment while it is made, and a running job may remove those of its workers.
 */
static void note_failure(mt_live_trace *trace, mt_read_status status) {
    bool may_pass = status == MT_READ_EMPTY || status == MT_READ_REPLACED ||
                    (status == MT_READ_SYSTEM_ERROR && errno == ENOENT);
    mt_error error = may_pass ? NULL : mt_read_error(trace->path, status);
    start_afresh(trace);
    trace->error = error;
    trace->size_at_error = status == MT_READ_SYSTEM_ERROR ? MT_NEVER : mt_file_size(trace->path);
}

/* The CPU counts only in a process that has no tensors on a GPU. */
static bool is_shown(const mt_index *index, unsigned device) {
    const mt_device_facts *facts = index->devices.facts[device];
    return facts && (facts->peak.bytes > 0 || facts->ooms.count > 0) &&
           (device == MT_HOST_DEVICE) == index->trace.kind.runs_on_cpu;
}

static void update_devices(mt_live_trace *trace) {
    for (unsigned number = 0; number < MT_MAX_DEVICES; number++) {
        mt_query *query;
        if (!is_shown(trace->index, number) || mt_begin_query(trace->index, number, &query))
            continue;
        if (!trace->devices[number])
            trace->devices[number] = mt_allocate(1, sizeof(mt_live_device));
        mt_live_device *device = trace->devices[number];
        device->index = trace->index;
        device->is_stale = true;
        device->gpu.has_ended = trace->has_ended;
        mt_update_live_gpu(query, &device->gpu);
        mt_end_query(query);
    }
}

static mt_read_status advance(mt_index *index) {
    bool was_running = index->ending.how == MT_STILL_RUNNING;
    mt_read_status status = mt_advance_index(index);
    if (status != MT_READ_OK)
        return status;
    mt_judge_ending(index);
    /* It may have ended in good order between the reading and the look at its process. */
    bool is_in_doubt = index->ending.how != MT_STILL_RUNNING && (was_running || !index->host.hostname);
    if (is_in_doubt && (status = mt_advance_index(index)) == MT_READ_OK)
        mt_judge_ending(index);
    return status;
}

/* A trace that lost events is silent whether or not its process lives. */
static bool is_over(const mt_index *index) {
    const mt_process_ending *ending = &index->ending;
    if (ending->was_detached || ending->how != MT_ENDED_UNKNOWN)
        return ending->was_detached || ending->how != MT_STILL_RUNNING;
    return ending->is_silent || (ending->lost_events > 0 && mt_is_from_this_host(index->trace.reader));
}

static void follow_rank(mt_live_trace *trace) {
    mt_index *index = trace->index;
    uint64_t events = index->rows.events, beginnings = index->beginnings;
    uint64_t lost_events = index->ending.lost_events;
    mt_read_status status = advance(index);
    if (status != MT_READ_OK) {
        note_failure(trace, status);
        return;
    }
    const mt_process_ending *ending = &index->ending;
    bool has_ended = is_over(index);
    bool is_new = index->beginnings != beginnings;
    if (!is_new && index->rows.events == events && has_ended == trace->has_ended &&
        ending->lost_events == lost_events)
        return;
    if (is_new)
        forget_devices(trace);
    trace->is_rank = true;
    trace->has_ended = has_ended;
    trace->is_complete = ending->has_trailer;
    mt_describe_host_log(index);
    index->host.alive_until = has_ended ? ending->last_sign : MT_NEVER;
    update_devices(trace);
}

/* A worker's events are not read, but it becomes a rank if it goes on to train. */
static void follow(mt_live_trace *trace) {
    if (!trace->index || trace->is_complete ||
        (trace->error && mt_file_size(trace->path) == trace->size_at_error))
        return;
    mt_index *index = trace->index;
    trace->error = NULL;
    if (!trace->is_rank) {
        mt_read_status status = index->trace.reader ? mt_trace_refresh(&index->trace) : mt_open_index(index);
        if (status != MT_READ_OK) {
            note_failure(trace, status);
            return;
        }
    }
    const mt_reader *reader = index->trace.reader;
    if (trace->is_rank || (!mt_is_of_worker(reader) && mt_definition_count(reader, MT_CONTEXT) > 0))
        follow_rank(trace);
    else if (mt_is_of_worker(reader) &&
             (mt_has_exited(reader) || (mt_is_from_this_host(reader) && !mt_is_process_alive(reader))))
        drop(trace);
}

static void free_trace(mt_live_trace *trace) {
    drop(trace);
    free(trace);
}

/* Both lists are in order of path. */
static void match_paths(mt_live_traces *traces, const mt_paths *paths) {
    __typeof__(traces->list) before = traces->list;
    size_t next = 0;
    traces->list = (__typeof__(before)){0};
    MT_EACH_POINTER(path, *paths) {
        while (next < before.count && strcmp(before.items[next]->path, path) < 0)
            free_trace(before.items[next++]);
        bool is_known = next < before.count && before.items[next]->path == path;
        mt_live_trace *trace = is_known ? before.items[next++] : mt_allocate(1, sizeof *trace);
        trace->path = path;
        if (!is_known)
            start_afresh(trace);
        *MT_APPEND(traces->list) = trace;
    }
    while (next < before.count)
        free_trace(before.items[next++]);
    free((void *)before.items);
}

static void drop_earlier_attempts(mt_live_traces *traces) {
    mt_paths kept = {0};
    MT_EACH_POINTER(trace, traces->list)
        if (trace->is_rank)
            *MT_APPEND(kept) = trace->path;
    traces->earlier_attempts = mt_higher(traces->earlier_attempts, mt_keep_last_attempt(&kept));
    size_t next = 0;
    MT_EACH_POINTER(trace, traces->list) {
        if (next < kept.count && kept.items[next] == trace->path)
            next++;
        else if (trace->is_rank)
            drop(trace);
    }
    free((void *)kept.items);
}

void mt_catch_up_with_run(const char *run, mt_live_traces *traces) {
    mt_paths paths = {0};
    if (!mt_traces_in(run, &paths) && errno == ENOTDIR)
        *MT_APPEND(paths) = mt_intern(run);
    match_paths(traces, &paths);
    traces->earlier_attempts = paths.count ? traces->earlier_attempts : 0;
    free((void *)paths.items);
    bool may_have_restarted = false;
    MT_EACH_POINTER(trace, traces->list) {
        bool was_rank = trace->is_rank;
        follow(trace);
        may_have_restarted |= trace->is_rank && !was_rank && mt_property(trace->index->trace.reader, "agent");
    }
    if (may_have_restarted)
        drop_earlier_attempts(traces);
}

void mt_live_traces_free(mt_live_traces *traces) {
    match_paths(traces, &(mt_paths){0});
}

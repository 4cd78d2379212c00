#include "report/assembly/report.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "report/assembly/parts.h"
#include "report/findings/findings.h"
#include "report/query/hosts/endings.h"
#include "report/query/ranks/ranks.h"
#include "report/runs/run.h"
#include "report/snapshots/convert.h"

/* In a run of more traces, each index is parked between its uses. */
enum { MOST_KEPT_OPEN = 8 };

/* Once the indexes' tables take this much, those of further traces are dropped after their first use. */
#define MOST_IN_TABLES (UINT64_C(2) << 30)
static _Atomic uint64_t bytes_in_tables;

/* One trace's share of the report. */
typedef struct mt_reading {
    const mt_report_request *request;
    mt_index *index;
    MT_LIST(mt_query *) queries;
    int64_t rank;
    const char *hostname;
    bool is_wanted, is_worker, is_parked, drops_tables, is_converted;
    mt_roll_entry in_roll;
    mt_gpus gpus, cpus;
    mt_host_log *log; /* once it has been read */
    mt_error error;
    mt_error no_moment; /* why the first device that lacked the moment did */
} reading;

/* The CPU has an entry only in a process that has no tensors on a GPU. */
static void add_devices(reading *of) {
    const mt_trace *trace = &of->index->trace;
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++) {
        const mt_device_facts *facts = of->index->devices.facts[device];
        bool is_host = device == MT_HOST_DEVICE;
        mt_query *query;
        if (!facts || !facts->is_used ||
            (is_host ? trace->has_gpu && !trace->kind.runs_on_cpu : !trace->has_gpu) ||
            mt_begin_query(of->index, device, &query))
            continue;
        mt_gpu *gpu = is_host ? MT_APPEND(of->cpus) : MT_APPEND(of->gpus);
        mt_fill_entry(query, of->request, gpu, &of->no_moment);
        if (of->is_parked)
            mt_end_query(query);
        else
            gpu->query = *MT_APPEND(of->queries) = query;
    }
}

static mt_error read_events(reading *of, bool is_reported) {
    mt_error error = mt_read_error(of->index->path, mt_advance_index(of->index));
    if (error)
        return error;
    mt_finish_index(of->index);
    of->log = &of->index->host;
    uint64_t own = mt_size_of_tables(&of->index->tables);
    of->drops_tables = (bytes_in_tables += own) - own > MOST_IN_TABLES;
    of->is_parked |= of->drops_tables;
    if (is_reported)
        add_devices(of);
    return NULL;
}

static mt_error read_trace(reading *of) {
    mt_error error = mt_read_error(of->index->path, mt_open_index(of->index));
    if (error && mt_has_vanished(of->index->path)) {
        of->hostname = mt_intern("");
        of->is_worker = of->in_roll.is_worker = of->in_roll.tells_of_removal = true;
        return NULL;
    }
    if (error)
        return error;
    const mt_reader *reader = of->index->trace.reader;
    const char *hostname = mt_property(reader, "hostname");
    of->hostname = mt_intern(hostname ? hostname : "");
    of->rank = mt_number_property(reader, "rank", 0);
    of->is_worker = mt_is_of_worker(reader);
    of->in_roll = mt_roll_entry_of(reader);
    bool is_chosen = of->request->rank == MT_UNKNOWN || (of->request->rank == of->rank && !of->is_worker);
    bool is_reported = is_chosen && !of->is_worker;
    if (is_reported || (of->request->with_host && (is_chosen || of->is_wanted)))
        error = read_events(of, is_reported);
    if (of->is_parked)
        mt_park_index(of->index);
    if (of->drops_tables)
        mt_drop_tables(of->index);
    return error;
}

static void read_one(size_t number, void *readings) {
    reading *of = (reading *)readings + number;
    if (!of->log && !of->error && (of->is_wanted || !of->hostname))
        of->error = read_trace(of);
}

/* One rank's host holds its peers too. */
static void read_neighbours(mt_report *report) {
    mt_keys hosts = {0};
    MT_EACH(each, report->readings)
        if (each->log)
            mt_key_number(&hosts, (const void *)&each->hostname, sizeof each->hostname);
    MT_EACH(each, report->readings)
        each->is_wanted =
            mt_find_key(&hosts, (const void *)&each->hostname, sizeof each->hostname) != SIZE_MAX;
    mt_keys_free(&hosts);
    mt_in_parallel(report->readings.count, read_one, report->readings.items);
}

static void move(mt_gpus *from, mt_gpus *to) {
    MT_EXTEND(*to, *from);
    from->count = 0;
}

/* Where no GPU was used, the CPU stands in: that of each process that trained, or failing that of any. */
static void gather_devices(mt_report *report) {
    bool uses_gpu = false, has_steps = false;
    MT_EACH(each, report->readings) {
        MT_EACH(gpu, each->gpus)
            uses_gpu |= gpu->allocations > 0 || gpu->ooms.count > 0;
        has_steps |= each->cpus.count > 0 && each->cpus.items[0].steps > 0;
        move(&each->gpus, &report->idle_gpus);
    }
    MT_EACH(each, report->readings)
        if (!uses_gpu && each->cpus.count > 0 &&
            (!has_steps || each->cpus.items[0].steps > 0 || each->cpus.items[0].world_size > 1))
            move(&each->cpus, &report->gpus);
    if (report->gpus.count == 0)
        move(&report->idle_gpus, &report->gpus);
}

static void add_coverage(mt_report *report) {
    mt_roll roll = {0};
    MT_EACH(each, report->readings)
        *MT_APPEND(roll) = each->in_roll;
    mt_call_roll(&roll, &report->coverage);
    free(roll.items);
    report->coverage.lost_preload = mt_explain_lost_preload(report->run);
    MT_EACH(gpu, report->gpus)
        if (gpu->world_size == MT_UNKNOWN && report->coverage.world_size > 1)
            gpu->world_size = report->coverage.world_size;
}

/* Endings are judged even after an error, since a job may die before its first allocation. */
static mt_error add_hosts_and_endings(const mt_report_request *request, mt_error error, mt_report *report) {
    if (!error && request->rank != MT_UNKNOWN)
        read_neighbours(report);
    mt_host_logs logs = {0};
    MT_EACH(each, report->readings) {
        error = error ? error : each->error;
        if (each->log)
            *MT_APPEND(logs) = each->log;
    }
    error = error ? error : mt_add_hosts(&logs, request->with_stacks, report);
    mt_judge_endings(&logs, report);
    free(logs.items);
    return error;
}

static mt_error explain_absence(const mt_report *report, int64_t wanted) {
    const char *run = mt_quoted(report->run);
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    bool has_only_workers = mt_ends_with(report->run, MT_TRACE_SUFFIX);
    MT_EACH(each, report->readings) {
        has_only_workers &= each->is_worker;
        if (each->no_moment)
            return mt_format("in %s, %s", run, each->no_moment);
        lowest = each->rank < lowest ? each->rank : lowest;
        highest = mt_higher(highest, each->rank);
    }
    if (has_only_workers)
        return mt_format("%s has only what a worker did, which is reported with its job. Name the run's "
                         "folder, and add --host.",
                         run);
    if (wanted == MT_UNKNOWN)
        return mt_format("%s holds no allocation. If the job has only just started, try again.", run);
    const char *present = lowest == highest
                              ? mt_format("its only rank is %" PRId64, lowest)
                              : mt_format("its ranks are from %" PRId64 " to %" PRId64, lowest, highest);
    return mt_format("%s has no rank %" PRId64 ": %s. Leave out --rank to see the fullest.", run, wanted,
                     present);
}

mt_error mt_build_report(const char *run, const mt_report_request *request, mt_report *report) {
    *report = (mt_report){.run = mt_intern(run),
                          .has_stacks = request->with_stacks,
                          .has_segments = request->with_segments,
                          .is_of_one_rank = request->rank != MT_UNKNOWN};
    mt_paths traces = {0};
    bool is_snapshot = mt_may_be_snapshot(run);
    mt_error error = (is_snapshot ? mt_convert_snapshot : mt_find_traces)(run, &traces);
    report->coverage.earlier_attempts = error ? 0 : mt_keep_last_attempt(&traces);
    uint64_t bytes = 0;
    bytes_in_tables = 0;
    MT_EACH(path, traces) {
        *MT_APPEND(report->readings) =
            (reading){request, mt_new_index(*path), .is_parked = traces.count > MOST_KEPT_OPEN,
                      .is_converted = is_snapshot};
        bytes += mt_file_size(*path);
    }
    mt_begin_progress("Reading the run", bytes);
    mt_in_parallel(error && is_snapshot ? 0 : traces.count, read_one, report->readings.items);
    MT_EACH(each, report->readings)
        error = error ? error : each->error;
    gather_devices(report);
    if (!error)
        add_coverage(report);
    mt_compare_ranks(report);
    if (request->moment.kind == MT_AT_OOM)
        report->lead = report->out_of_memory;
    if (!error && !report->lead)
        error = explain_absence(report, request->rank);
    if (request->with_host)
        error = add_hosts_and_endings(request, error, report);
    mt_end_progress();
    if (!error)
        mt_rank_findings(report);
    free(traces.items);
    return error;
}

void mt_close_report(mt_report *report) {
    MT_EACH(each, report->readings) {
        MT_EACH_POINTER(query, each->queries)
            mt_end_query(query);
        free((void *)each->queries.items);
        mt_gpus_free(&each->gpus);
        mt_gpus_free(&each->cpus);
        if (each->is_converted)
            mt_release_converted(each->index->path);
        mt_index_free(each->index);
    }
    free(report->readings.items);
    mt_report_free(report);
}

#include "report/assembly/report.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "base/size.h"
#include "report/assembly/entry.h"
#include "report/assembly/hosts.h"
#include "report/findings/findings.h"
#include "report/index/pins.h"
#include "report/query/hosts/endings.h"
#include "report/query/ranks/coverage.h"
#include "report/query/ranks/ranks.h"
#include "report/runs/attempts.h"
#include "report/runs/run.h"

#include <inttypes.h>

enum { PASSES_OF_A_VIEW = 2 };

/* One trace's share of the report. */
typedef struct {
    const mt_report_request *request;
    const char *path;
    int64_t rank;
    const char *hostname;
    bool is_wanted, is_worker;
    mt_roll_entry in_roll;
    mt_gpus gpus, cpus;
    mt_host_log *log;
    mt_error error;
    mt_error no_moment; /* why the first device that lacked the moment did */
} reading;

static mt_read_status add_devices(reading *of, const mt_trace *trace, const mt_survey *survey) {
    mt_read_status status = MT_READ_OK;
    for (unsigned device = 0; device < MT_MAX_DEVICES && status == MT_READ_OK; device++) {
        if (!survey->devices[device].is_used || (device == MT_HOST_DEVICE) != trace->is_host_view)
            continue;
        mt_gpu *gpu = trace->is_host_view ? MT_APPEND(of->cpus) : MT_APPEND(of->gpus);
        gpu->device = device;
        gpu->trace = of->path;
        status = mt_fill_entry(trace, survey, of->request, gpu, &of->no_moment);
    }
    return status;
}

static mt_read_status read_view(reading *of, const mt_trace *trace, bool gives_phases, bool is_reported) {
    mt_survey survey;
    if (gives_phases && of->request->with_host)
        of->log = mt_allocate(1, sizeof *of->log);
    mt_read_status status = gives_phases && of->log ? mt_survey_with_log(trace, of->path, &survey, of->log)
                                                    : mt_survey_trace(trace, NULL, &survey);
    if (status == MT_READ_OK && is_reported)
        status = add_devices(of, trace, &survey);
    mt_survey_free(&survey);
    return status;
}

static mt_read_status read_views(reading *of, mt_trace *trace, bool is_reported) {
    bool is_of_host = trace->runs_on_cpu || !trace->has_gpu;
    mt_read_status status = MT_READ_OK;
    if (trace->has_gpu && (is_reported || !is_of_host))
        status = read_view(of, trace, !is_of_host, is_reported);
    mt_view_host(trace);
    return status == MT_READ_OK && is_of_host ? read_view(of, trace, true, is_reported) : status;
}

static mt_error read_trace(reading *of) {
    if (mt_file_size(of->path) >= MT_SMALLEST_CAP / 4)
        mt_pin_trace(of->path);
    mt_trace trace;
    mt_error error = mt_read_error(of->path, mt_trace_open(of->path, &trace));
    if (error && mt_has_vanished(of->path)) {
        of->hostname = mt_intern("");
        of->is_worker = of->in_roll.is_worker = of->in_roll.tells_of_removal = true;
        return NULL;
    }
    if (error)
        return error;
    const char *hostname = mt_property(trace.reader, "hostname");
    of->hostname = mt_intern(hostname ? hostname : "");
    of->rank = mt_number_property(trace.reader, "rank", 0);
    of->is_worker = mt_is_of_worker(trace.reader);
    of->in_roll = mt_roll_entry_of(trace.reader);
    bool is_chosen = of->request->rank == MT_UNKNOWN || (of->request->rank == of->rank && !of->is_worker);
    bool is_reported = is_chosen && !of->is_worker;
    if (is_reported || (of->request->with_host && (is_chosen || of->is_wanted)))
        error = mt_read_error(of->path, read_views(of, &trace, is_reported));
    mt_trace_close(&trace);
    return error;
}

static void read_one(size_t index, void *readings) {
    reading *of = (reading *)readings + index;
    if (!of->log && !of->error && (of->is_wanted || !of->hostname))
        of->error = read_trace(of);
}

/* One rank's host holds its peers too. */
static void read_neighbours(reading *readings, size_t count) {
    mt_keys hosts = {0};
    for (const reading *each = readings; each < readings + count; each++)
        if (each->log)
            mt_key_number(&hosts, (const void *)&each->hostname, sizeof each->hostname);
    for (reading *each = readings; each < readings + count; each++)
        each->is_wanted =
            mt_find_key(&hosts, (const void *)&each->hostname, sizeof each->hostname) != SIZE_MAX;
    mt_keys_free(&hosts);
    mt_in_parallel(count, read_one, readings);
}

static void move(mt_gpus *from, mt_gpus *to) {
    for (size_t i = 0; i < from->count; i++)
        *MT_APPEND(*to) = from->items[i];
    from->count = 0;
}

/* Where no GPU was used, the CPU stands in: that of each process that trained, or failing that of any. */
static void gather_devices(reading *readings, size_t count, mt_report *report) {
    bool uses_gpu = false, has_steps = false;
    for (reading *each = readings; each < readings + count; each++) {
        for (size_t i = 0; i < each->gpus.count; i++)
            uses_gpu |= each->gpus.items[i].allocations > 0 || each->gpus.items[i].ooms.count > 0;
        has_steps |= each->cpus.count > 0 && each->cpus.items[0].steps > 0;
        move(&each->gpus, &report->idle_gpus);
    }
    for (reading *each = readings; each < readings + count && !uses_gpu; each++)
        if (each->cpus.count > 0 &&
            (!has_steps || each->cpus.items[0].steps > 0 || each->cpus.items[0].world_size > 1))
            move(&each->cpus, &report->gpus);
    if (report->gpus.count == 0)
        move(&report->idle_gpus, &report->gpus);
}

static void add_coverage(const reading *readings, size_t count, mt_report *report) {
    mt_roll roll = {0};
    for (const reading *each = readings; each < readings + count; each++)
        *MT_APPEND(roll) = each->in_roll;
    mt_call_roll(&roll, &report->coverage);
    free(roll.items);
    report->coverage.lost_preload = mt_explain_lost_preload(report->run);
    for (mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++)
        if (gpu->world_size == MT_UNKNOWN && report->coverage.world_size > 1)
            gpu->world_size = report->coverage.world_size;
}

static mt_error add_hosts(reading *readings, size_t count, mt_report *report) {
    const mt_report_request *request = readings->request;
    if (request->rank != MT_UNKNOWN)
        read_neighbours(readings, count);
    mt_host_logs logs = {0};
    mt_error error = NULL;
    for (const reading *each = readings; each < readings + count; each++) {
        error = error ? error : each->error;
        if (each->log)
            *MT_APPEND(logs) = each->log;
    }
    error = error ? error : mt_add_hosts(&logs, request->with_stacks, report);
    free(logs.items);
    return error;
}

/* Even where there is nothing else to report, since a job may die before its first allocation. */
static void add_endings(const reading *readings, size_t count, mt_report *report) {
    mt_host_logs logs = {0};
    for (const reading *each = readings; each < readings + count; each++)
        if (each->log && !each->error)
            *MT_APPEND(logs) = each->log;
    mt_judge_endings(&logs, report);
    free(logs.items);
}

static mt_error explain_absence(const char *run, const reading *readings, size_t count) {
    int64_t lowest = INT64_MAX, highest = INT64_MIN, wanted = readings->request->rank;
    for (const reading *each = readings; each < readings + count; each++) {
        if (each->no_moment)
            return mt_format("in %s, %s", run, each->no_moment);
        lowest = each->rank < lowest ? each->rank : lowest;
        highest = each->rank > highest ? each->rank : highest;
    }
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
    mt_error error = mt_find_traces(run, &traces);
    report->coverage.earlier_attempts = error ? 0 : mt_keep_last_attempt(&traces);
    reading *readings = mt_allocate(traces.count, sizeof *readings);
    uint64_t bytes = 0;
    for (size_t i = 0; i < traces.count; i++) {
        readings[i] = (reading){request, .path = traces.items[i]};
        bytes += mt_file_size(traces.items[i]);
    }
    mt_begin_progress("Reading the run",
                      bytes * (request->with_host ? 2 * PASSES_OF_A_VIEW : PASSES_OF_A_VIEW));
    mt_in_parallel(traces.count, read_one, readings);
    for (const reading *each = readings; each < readings + traces.count; each++)
        error = error ? error : each->error;
    gather_devices(readings, traces.count, report);
    if (!error)
        add_coverage(readings, traces.count, report);
    mt_compare_ranks(report);
    if (request->moment.kind == MT_AT_OOM)
        report->lead = report->out_of_memory;
    if (!error && !report->lead)
        error = explain_absence(mt_quoted(run), readings, traces.count);
    if (!error && request->with_host)
        error = add_hosts(readings, traces.count, report);
    if (request->with_host)
        add_endings(readings, traces.count, report);
    mt_end_progress();
    if (!error)
        mt_rank_findings(report);
    for (reading *each = readings; each < readings + traces.count; each++) {
        mt_gpus_free(&each->gpus);
        mt_gpus_free(&each->cpus);
        if (each->log)
            mt_host_log_free(each->log);
        free(each->log);
    }
    free(readings);
    free(traces.items);
    return error;
}

/* Chrome's trace events: a process for each GPU, with counters, steps, phases, ranges and OOMs. */
#include "report/query/timelines/history.h"
#include "report/query/timelines/slices.h"
#include "report/render/export/exports.h"
#include "report/render/json/parts.h"
#include "report/render/sentences.h"

#include <inttypes.h>

/* Shared by all GPUs. The viewers slow down past some hundred megabytes. */
enum { MOST_POINTS = 200000, FEWEST_POINTS = 2000 };
enum { STEP_THREAD = 1, PHASE_THREAD, FIRST_RANGE_THREAD };

typedef struct {
    FILE *out;
    bool has_events;
    int process;
    uint64_t offset; /* of this process's start from the earliest, in microseconds */
    mt_keys range_threads;
} writer;

static void put_event(writer *writing, json_t *object) {
    MT_SET("pid", json_integer(writing->process));
    fputs(writing->has_events ? ",\n" : "\n", writing->out);
    json_dumpf(object, writing->out, JSON_COMPACT);
    json_decref(object);
    writing->has_events = true;
}

static json_int_t time_of(const writer *writing, uint64_t microseconds) {
    uint64_t time = writing->offset + microseconds;
    return (json_int_t)time;
}

static void put_name(writer *writing, const char *what, int thread, const char *name) {
    put_event(writing, json_pack("{ss ss si s{so}}", "ph", "M", "name", what, "tid", thread, "args", "name",
                                 mt_json_shown(name)));
}

static int thread_of_range(writer *writing, const mt_slice *slice) {
    const uint64_t key[] = {slice->thread, slice->track};
    size_t known = writing->range_threads.count;
    int thread = FIRST_RANGE_THREAD + (int)mt_key_number(&writing->range_threads, key, sizeof key);
    if (writing->range_threads.count > known)
        put_name(writing, "thread_name", thread, "your ranges");
    return thread;
}

static void put_slice(void *owner, const mt_slice *slice) {
    static const char *const categories[] = {
        [MT_STEP_SLICE] = "step", [MT_PHASE_SLICE] = "phase", [MT_RANGE_SLICE] = "range"};
    writer *writing = owner;
    int thread = slice->kind == MT_RANGE_SLICE  ? thread_of_range(writing, slice)
                 : slice->kind == MT_STEP_SLICE ? STEP_THREAD
                                                : PHASE_THREAD;
    json_t *name = slice->name ? mt_json_shown(slice->name) : json_sprintf("step %" PRIu64, slice->step);
    json_t *object = json_pack("{ss so ss si sI sI}", "ph", "X", "name", name, "cat", categories[slice->kind],
                               "tid", thread, "ts", time_of(writing, slice->start), "dur",
                               (json_int_t)(slice->end - slice->start));
    if (slice->kind == MT_PHASE_SLICE)
        MT_SET("args", json_pack("{sI}", "step", (json_int_t)slice->step));
    put_event(writing, object);
}

/* The values of one counter. A series that has no name is left out. */
typedef struct {
    const char *name;
    const char *series[MT_ROLES];
    int64_t values[MT_ROLES];
} counter;

enum { COUNTERS = 4 };

static void read_counters(const mt_point *point, const char *const *roles, counter counters[COUNTERS]) {
    counters[0] = (counter){"allocated", {"bytes"}, {point->allocated}};
    counters[1] = (counter){"reserved", {"bytes"}, {point->allocated + point->cache}};
    counters[2] = (counter){"overhead",
                            {"cache", "libraries", "context", "unexplained"},
                            {point->cache, point->libraries, point->context, point->unexplained}};
    counters[3].name = "role";
    memcpy(counters[3].series, roles, sizeof counters[3].series);
    memcpy(counters[3].values, point->roles, sizeof point->roles);
}

static void put_counter(writer *writing, const counter *now, uint64_t microseconds) {
    json_t *values = json_object();
    for (size_t i = 0; i < MT_ROLES; i++)
        if (now->series[i])
            json_object_set_new(values, now->series[i], json_integer(now->values[i]));
    put_event(writing, json_pack("{ss ss sI so}", "ph", "C", "name", now->name, "ts",
                                 time_of(writing, microseconds), "args", values));
}

static void put_points(writer *writing, const mt_history *history) {
    const mt_point *points = history->points.items, *end = points + history->points.count;
    const char *roles[MT_ROLES] = {0};
    for (const mt_point *point = points; point < end; point++)
        for (mt_role role = 0; role < MT_ROLES; role++)
            roles[role] = point->roles[role] ? mt_role_names[role] : roles[role];
    counter before[COUNTERS], now[COUNTERS];
    for (const mt_point *point = points; point < end; point++) {
        read_counters(point, roles, now);
        for (size_t i = 0; i < COUNTERS; i++)
            if (point == points || memcmp(now[i].values, before[i].values, sizeof now[i].values) != 0)
                put_counter(writing, &now[i], point->microseconds);
        memcpy(before, now, sizeof now);
        if (point->oom_request)
            put_event(writing,
                      json_pack("{ss ss ss si sI s{sI}}", "ph", "i", "name", "out of memory", "s", "p", "tid",
                                PHASE_THREAD, "ts", time_of(writing, point->microseconds), "args", "request",
                                (json_int_t)point->oom_request));
    }
}

static mt_error put_gpu(writer *writing, const mt_report *report, mt_gpu *gpu) {
    size_t share = MOST_POINTS / report->gpus.count;
    mt_error error =
        mt_add_history(gpu, (mt_history_budget){.points = share > FEWEST_POINTS ? share : FEWEST_POINTS});
    if (error)
        return error;
    put_name(writing, "process_name", 0,
             mt_format("%s%s", mt_device_words(report, gpu), gpu->is_virtual ? ", a prediction" : ""));
    put_name(writing, "thread_name", STEP_THREAD, "steps");
    put_name(writing, "thread_name", PHASE_THREAD, "phases");
    put_points(writing, gpu->history);
    mt_history_free(gpu->history);
    gpu->history = NULL;
    error = mt_list_slices(gpu, put_slice, writing);
    mt_keys_free(&writing->range_threads);
    return error;
}

mt_error mt_export_perfetto(FILE *out, mt_report *report) {
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < report->gpus.count; i++)
        earliest = report->gpus.items[i].started < earliest ? report->gpus.items[i].started : earliest;
    writer writing = {.out = out};
    mt_error error = NULL;
    fputs("{\"traceEvents\":[", out);
    for (size_t i = 0; i < report->gpus.count && !error; i++) {
        writing.process = (int)i + 1;
        writing.offset = ((uint64_t)report->gpus.items[i].started - (uint64_t)earliest) * 1000000;
        error = put_gpu(&writing, report, &report->gpus.items[i]);
    }
    fputs("\n]}\n", out);
    return error;
}

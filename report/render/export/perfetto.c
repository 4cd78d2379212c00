/* Chrome's trace events: a process for each GPU, with counters, steps, phases, ranges and OOMs. */
#include "report/render/buffer.h"
#include "report/render/export/exports.h"
#include "report/render/json/parts.h"
#include "report/render/sentences.h"

enum { STEP_THREAD = 1, PHASE_THREAD, FIRST_RANGE_THREAD };

/* The most that an event takes, apart from the user's text. */
enum { LONGEST_EVENT = 256 + 96 * MT_ROLES };

/* A name as a JSON string, by the address of its text. */
typedef struct {
    uint64_t address;
    const char *json;
    size_t size;
} quoted_name;

struct mt_perfetto {
    mt_buffer buffer;
    const mt_report *report;
    bool has_events;
    int64_t process;
    int64_t earliest_start;
    uint64_t offset; /* of this process's start from the earliest, in microseconds */
    mt_map names;
    mt_keys range_threads;
};

static inline char *write_field(char *at, const char *before, int64_t value) {
    return mt_write_decimal(mt_write_text(at, before), value);
}

static inline char *begin_event(mt_perfetto *writer, const char *start) {
    char *at = mt_room_for(&writer->buffer, LONGEST_EVENT);
    if (writer->has_events)
        *at++ = ',';
    writer->has_events = true;
    return mt_write_text(mt_write_text(at, "\n{"), start);
}

static void end_event(mt_perfetto *writer, char *at) {
    mt_commit(&writer->buffer, mt_write_text(write_field(at, ",\"pid\":", writer->process), "}"));
}

static char *write_time(const mt_perfetto *writer, char *at, uint64_t microseconds) {
    return write_field(at, ",\"ts\":", (int64_t)(writer->offset + microseconds));
}

static char *write_name(mt_perfetto *writer, const char *at, const char *name) {
    quoted_name *quoted = mt_checked(mt_map_enter(&writer->names, (uintptr_t)name, sizeof *quoted));
    if (!quoted->json) {
        json_t *string = mt_json_shown(name);
        char *json = mt_checked(json_dumps(string, JSON_ENCODE_ANY));
        *quoted = (quoted_name){quoted->address, mt_intern(json), strlen(json)};
        free(json);
        json_decref(string);
    }
    mt_commit(&writer->buffer, at);
    mt_buffer_bytes(&writer->buffer, quoted->json, quoted->size);
    return mt_room_for(&writer->buffer, LONGEST_EVENT);
}

/* Thread 0 stands for the process. */
static void name_thread(mt_perfetto *writer, int64_t thread, const char *name) {
    char *at = begin_event(writer, "\"ph\":\"M\",\"name\":");
    at = write_field(mt_write_text(at, thread ? "\"thread_name\"" : "\"process_name\""), ",\"tid\":", thread);
    at = write_name(writer, mt_write_text(at, ",\"args\":{\"name\":"), name);
    end_event(writer, mt_write_text(at, "}"));
}

static int64_t thread_of(mt_perfetto *writer, const mt_slice *slice) {
    if (slice->kind != MT_RANGE_SLICE)
        return slice->kind == MT_STEP_SLICE ? STEP_THREAD : PHASE_THREAD;
    const uint64_t key[] = {slice->thread, slice->track};
    size_t known = writer->range_threads.count;
    int64_t thread = FIRST_RANGE_THREAD + (int64_t)mt_key_number(&writer->range_threads, key, sizeof key);
    if (writer->range_threads.count > known)
        name_thread(writer, thread, "your ranges");
    return thread;
}

void mt_put_perfetto_slice(void *perfetto, const mt_slice *slice) {
    static const char *const categories[] = {
        [MT_STEP_SLICE] = "step", [MT_PHASE_SLICE] = "phase", [MT_RANGE_SLICE] = "range"};
    mt_perfetto *writer = perfetto;
    int64_t thread = thread_of(writer, slice);
    char *at = begin_event(writer, "\"ph\":\"X\",\"name\":");
    at = slice->name ? write_name(writer, at, slice->name)
                     : mt_write_text(write_field(at, "\"step ", (int64_t)slice->step), "\"");
    at = mt_write_text(mt_write_text(at, ",\"cat\":\""), categories[slice->kind]);
    at = write_time(writer, write_field(at, "\",\"tid\":", thread), slice->start);
    at = write_field(at, ",\"dur\":", (int64_t)(slice->end - slice->start));
    if (slice->kind == MT_PHASE_SLICE)
        at = mt_write_text(write_field(at, ",\"args\":{\"step\":", (int64_t)slice->step), "}");
    end_event(writer, at);
}

/* A counter has several series, and is written whenever one of them changes. */
typedef struct {
    const char *name;
    size_t count;
    const char *series[MT_ROLES];
    bool is_written;
    int64_t values[MT_ROLES]; /* as last written */
} counter;

static void update_counter(mt_perfetto *writer, counter *of, const mt_point *point, const int64_t *values) {
    if (of->is_written && memcmp(of->values, values, of->count * sizeof *values) == 0)
        return;
    of->is_written = true;
    char *at = mt_write_text(begin_event(writer, "\"ph\":\"C\",\"name\":\""), of->name);
    at = mt_write_text(write_time(writer, mt_write_text(at, "\""), point->microseconds), ",\"args\":{");
    for (size_t i = 0; i < of->count; i++) {
        at = mt_write_text(mt_write_text(at, i > 0 ? ",\"" : "\""), of->series[i]);
        at = write_field(at, "\":", of->values[i] = values[i]);
    }
    end_event(writer, mt_write_text(at, "}"));
}

static void put_oom(mt_perfetto *writer, const mt_point *point) {
    char *at = begin_event(writer, "\"ph\":\"i\",\"name\":\"out of memory\",\"s\":\"p\"");
    at = write_time(writer, write_field(at, ",\"tid\":", PHASE_THREAD), point->microseconds);
    end_event(writer, mt_write_text(write_field(at, ",\"args\":{\"request\":", point->oom_request), "}"));
}

static void put_points(mt_perfetto *writer, const mt_history *history) {
    counter allocated = {"allocated", 1, .series = {"bytes"}},
            reserved = {"reserved", 1, .series = {"bytes"}};
    counter overhead = {"overhead", 4, .series = {"cache", "libraries", "context", "unexplained"}};
    counter by_role = {.name = "role"};
    mt_role roles[MT_ROLES];
    for (mt_role role = 0; role < MT_ROLES; role++) {
        if (mt_history_has_role(history, role)) {
            roles[by_role.count] = role;
            by_role.series[by_role.count++] = mt_roles[role].name;
        }
    }
    MT_EACH(point, history->points) {
        int64_t bytes[MT_ROLES] = {0};
        for (size_t i = 0; i < by_role.count; i++)
            bytes[i] = point->roles[roles[i]];
        update_counter(writer, &allocated, point, &point->allocated);
        update_counter(writer, &reserved, point, &(int64_t){point->allocated + point->cache});
        update_counter(writer, &overhead, point,
                       (int64_t[]){point->cache, point->libraries, point->context, point->unexplained});
        update_counter(writer, &by_role, point, bytes);
        if (point->oom_request)
            put_oom(writer, point);
    }
}

mt_perfetto *mt_begin_perfetto(FILE *out, const mt_report *report) {
    mt_perfetto *writer = mt_allocate(1, sizeof *writer);
    writer->buffer.out = out;
    writer->report = report;
    writer->earliest_start = mt_earliest_start(report);
    fputs("{\"traceEvents\":[", out);
    return writer;
}

void mt_put_perfetto_gpu(mt_perfetto *perfetto, const mt_gpu *gpu) {
    const mt_report *report = perfetto->report;
    perfetto->process++;
    perfetto->offset = ((uint64_t)gpu->started - (uint64_t)perfetto->earliest_start) * 1000000;
    mt_keys_free(&perfetto->range_threads);
    name_thread(perfetto, 0,
                mt_format("%s%s", mt_device_words(report, gpu), gpu->is_virtual ? ", a prediction" : ""));
    name_thread(perfetto, STEP_THREAD, "steps");
    name_thread(perfetto, PHASE_THREAD, "phases");
    put_points(perfetto, gpu->history);
}

void mt_end_perfetto(mt_perfetto *perfetto) {
    mt_flush(&perfetto->buffer);
    fputs("\n]}\n", perfetto->buffer.out);
    mt_keys_free(&perfetto->range_threads);
    free(perfetto->names.slots);
    free(perfetto);
}

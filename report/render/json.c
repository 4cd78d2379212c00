#include "report/render/json.h"

#include "report/render/terminal.h"

#include <jansson.h>

enum { SCHEMA = 1 };

/* JSON must be UTF-8, and a path need not be. */
static json_t *text(const char *value) {
    return value ? json_string(mt_valid_utf8(value)) : json_null();
}

static json_t *number(int64_t value) {
    return value == MT_UNKNOWN ? json_null() : json_integer(value);
}

static json_t *frame_json(const mt_frame *frame) {
    return json_pack("{so so so}", "file", text(frame->file), "line",
                     number(frame->line ? (int64_t)frame->line : MT_UNKNOWN), "function",
                     text(frame->function));
}

static json_t *site_json(const mt_site *site) {
    json_t *object = frame_json(&site->at);
    json_object_set_new(object, "user", site->user.file ? frame_json(&site->user) : json_null());
    return object;
}

/* An array, with one element made from each item of a list. */
#define ARRAY_OF(list, item_json)                                                                            \
    __extension__({                                                                                          \
        json_t *array_ = json_array();                                                                       \
        for (size_t i_ = 0; i_ < (list).count; i_++)                                                         \
            json_array_append_new(array_, item_json(&(list).items[i_]));                                     \
        array_;                                                                                              \
    })

static json_t *with_stacks(json_t *object, const mt_stacks *stacks) {
    if (stacks->python.count || stacks->native.count) {
        json_object_set_new(object, "python_stack", ARRAY_OF(stacks->python, frame_json));
        json_object_set_new(object, "native_stack", ARRAY_OF(stacks->native, frame_json));
    }
    return object;
}

static json_t *text_item_json(const char *const *item) {
    return text(*item);
}

static json_t *site_row_json(const mt_site_row *row) {
    json_t *object =
        json_pack("{so sI ss so so}", "site", site_json(&row->site), "bytes", (json_int_t)row->bytes, "role",
                  mt_role_names[mt_main_role(row)], "node", text(row->node), "library", text(row->library));
    return with_stacks(object, &row->stacks);
}

static json_t *module_row_json(const mt_module_row *row) {
    return json_pack("{so sI}", "name", text(row->name), "bytes", (json_int_t)row->bytes);
}

static json_t *shape_json(const mt_tensor_kind *kind) {
    json_t *shape = kind->dimensions == MT_UNKNOWN ? json_null() : json_array();
    for (int i = 0; i < kind->dimensions; i++)
        json_array_append_new(shape, json_integer((json_int_t)kind->size[i]));
    return shape;
}

static json_t *tensor_row_json(const mt_tensor_row *row) {
    return json_pack("{ss so so sI sI}", "role", mt_role_names[row->kind.role], "dtype",
                     text(row->kind.dtype), "shape", shape_json(&row->kind), "count", (json_int_t)row->count,
                     "bytes", (json_int_t)row->bytes);
}

static json_t *roles_json(const int64_t bytes[MT_ROLES]) {
    json_t *object = json_object();
    for (mt_role role = 0; role < MT_ROLES; role++)
        json_object_set_new(object, mt_role_names[role], json_integer(bytes[role]));
    return object;
}

static json_t *dtypes_json(const mt_moment *moment) {
    json_t *object = json_object();
    for (size_t i = 0; i < moment->dtypes.count; i++) {
        const mt_dtype_row *row = &moment->dtypes.items[i];
        const char *role = mt_role_names[row->role];
        if (!json_object_get(object, role))
            json_object_set_new(object, role, json_object());
        json_object_set_new(json_object_get(object, role), row->dtype ? mt_valid_utf8(row->dtype) : "unknown",
                            json_integer(row->bytes));
    }
    return object;
}

#define SET(key, value) json_object_set_new(object, key, value)

static json_t *library_row_json(const mt_library_row *row) {
    json_t *object = json_object();
    SET("name", text(row->library));
    SET("kind", text(mt_memory_kind_names[row->kind]));
    SET("bytes", number(row->bytes || row->kind != MT_MEMORY_IMPORTED ? row->bytes : MT_UNKNOWN));
    SET("count", json_integer((json_int_t)row->count));
    SET("site", site_json(&row->site));
    SET("step", json_integer((json_int_t)row->step));
    SET("phase", text(mt_phase_names[row->phase]));
    SET("range", text(row->range));
    return with_stacks(object, &row->stacks);
}

static json_t *range_row_json(const mt_range_row *row) {
    return json_pack("{so sI}", "name", text(row->name), "bytes", (json_int_t)row->bytes);
}

static json_t *range_peak_json(const mt_range_row *row) {
    return json_pack("{so sI sI}", "name", text(row->name), "count", (json_int_t)row->count, "max_allocated",
                     (json_int_t)row->bytes);
}

static json_t *block_json(const mt_placed_block *block) {
    return json_pack("{sI sI ss so}", "offset", (json_int_t)block->offset, "bytes", (json_int_t)block->size,
                     "role", mt_role_names[block->role], "site", site_json(&block->site));
}

static json_t *segment_json(const mt_segment *segment) {
    json_t *object = json_object();
    SET("address", json_integer((json_int_t)segment->address));
    SET("bytes", json_integer((json_int_t)segment->size));
    SET("allocated", json_integer((json_int_t)segment->used));
    SET("largest_hole", json_integer(segment->largest_hole));
    SET("expandable", json_boolean(segment->is_expandable));
    SET("graph", json_boolean(segment->is_for_graph));
    SET("blocks", ARRAY_OF(segment->blocks, block_json));
    return object;
}

static json_t *from_nvml(const mt_moment *moment, int64_t bytes) {
    return moment->has_process ? json_integer(bytes) : json_null();
}

static json_t *moment_json(const mt_moment *moment, bool with_segments) {
    json_t *object = json_object();
    SET("step", json_integer((json_int_t)moment->step));
    SET("phase", text(mt_phase_names[moment->phase]));
    SET("microseconds", json_integer((json_int_t)moment->microseconds));
    SET("allocated", json_integer(moment->allocated));
    SET("roles", roles_json(moment->roles));
    SET("dtypes", dtypes_json(moment));
    SET("overhead", json_pack("{sI sI so so}", "cache", (json_int_t)moment->cache, "libraries",
                              (json_int_t)moment->libraries, "context", from_nvml(moment, moment->context),
                              "unexplained", from_nvml(moment, moment->unexplained)));
    SET("process", from_nvml(moment, moment->process));
    SET("card", json_pack("{so so}", "free", number(moment->card_free), "other_processes",
                          number(moment->other_processes)));
    SET("libraries", ARRAY_OF(moment->library_rows, library_row_json));
    SET("largest_hole", number(moment->largest_hole));
    if (with_segments)
        SET("segments",
            moment->largest_hole == MT_UNKNOWN ? json_null() : ARRAY_OF(moment->segments, segment_json));
    SET("open_ranges", ARRAY_OF(moment->open_ranges, text_item_json));
    SET("ranges", ARRAY_OF(moment->ranges, range_row_json));
    SET("sites", ARRAY_OF(moment->sites, site_row_json));
    SET("modules", ARRAY_OF(moment->modules, module_row_json));
    SET("tensors", ARRAY_OF(moment->tensors, tensor_row_json));
    return object;
}

static json_t *oom_json(const mt_oom *oom) {
    json_t *object = json_object();
    SET("request", json_integer(oom->request));
    SET("step", json_integer((json_int_t)oom->step));
    SET("phase", text(mt_phase_names[oom->phase]));
    SET("site", site_json(&oom->site));
    SET("caught", json_boolean(oom->caught));
    SET("description", text(oom->description));
    SET("dtype", text(oom->tensor.dtype));
    SET("shape", shape_json(&oom->tensor));
    SET("library", text(oom->library));
    SET("range", text(oom->range));
    return with_stacks(object, &oom->stacks);
}

static json_t *failed_call_json(const mt_failed_call *call) {
    return json_pack("{so sI sI sI so so}", "call", text(call->call), "error", (json_int_t)call->error,
                     "request", (json_int_t)call->request, "count", (json_int_t)call->count, "library",
                     text(call->library), "site", site_json(&call->site));
}

static json_t *blind_spot_json(const mt_blind_spot *spot) {
    return json_pack("{so so}", "cause", text(spot->cause), "text", text(spot->text));
}

static json_t *finding_json(const mt_finding *finding) {
    json_t *advice =
        finding->advice ? json_pack("[{so sn}]", "text", text(finding->advice), "saves") : json_array();
    return json_pack("{ss sI sI so so so}", "kind", finding->kind, "rank", (json_int_t)finding->rank, "bytes",
                     (json_int_t)finding->bytes, "site", site_json(&finding->site), "text",
                     text(finding->text), "advice", advice);
}

static json_t *findings_json(const mt_report *report) {
    const mt_gpu *first = report->out_of_memory;
    json_t *array = first ? ARRAY_OF(first->findings, finding_json) : json_array();
    for (const mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++)
        for (size_t i = 0; gpu != first && i < gpu->findings.count; i++)
            json_array_append_new(array, finding_json(&gpu->findings.items[i]));
    return array;
}

static json_t *gpu_json(const mt_gpu *gpu, bool with_segments) {
    static const char *const endings[] = {
        [MT_ENDED_UNKNOWN] = "unknown", [MT_ENDED_EXIT] = "exit", [MT_STILL_RUNNING] = "running"};
    static const char *const sources[] = {[MT_STEPS_BY_OPTIMIZER] = "optimizer",
                                          [MT_STEPS_BY_BACKWARD] = "backward",
                                          [MT_STEPS_BY_MODULE] = "module"};
    json_t *object = json_object();
    SET("rank", number(gpu->rank));
    SET("world_size", number(gpu->world_size));
    SET("hostname", text(gpu->hostname));
    SET("pid", number(gpu->pid));
    SET("device", json_integer(gpu->device));
    SET("name", text(gpu->name));
    SET("uuid", text(gpu->uuid));
    SET("capacity", number(gpu->capacity));
    SET("ended", text(endings[gpu->ended]));
    SET("lost_events", json_integer((json_int_t)gpu->lost_events));
    SET("steps", json_integer((json_int_t)gpu->steps));
    SET("step_source", text(sources[gpu->step_source]));
    SET("recomputed", gpu->recomputed == MT_UNKNOWN ? json_null() : json_boolean(gpu->recomputed));
    SET("parameters", json_pack("{so so}", "trainable", number(gpu->trainable_parameters), "frozen",
                                number(gpu->frozen_parameters)));
    SET("allocations", json_integer(gpu->allocations));
    SET("max_allocated", json_integer(gpu->max_allocated));
    SET("max_reserved", json_integer(gpu->max_reserved));
    SET("moment", gpu->has_moment ? moment_json(&gpu->moment, with_segments) : json_null());
    SET("ooms", ARRAY_OF(gpu->ooms, oom_json));
    SET("failed_calls", ARRAY_OF(gpu->failed_calls, failed_call_json));
    SET("ranges", ARRAY_OF(gpu->ranges, range_peak_json));
    SET("unseen", ARRAY_OF(gpu->unseen, blind_spot_json));
    SET("guessed_values", gpu->is_virtual ? json_null() : json_array());
    return object;
}

static void print(FILE *out, json_t *object) {
    json_dumpf(object, out, JSON_INDENT(1) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(object);
}

void mt_print_report_json(FILE *out, const mt_report *report) {
    json_t *object = json_object();
    SET("schema", json_integer(SCHEMA));
    SET("virtual", json_boolean(report->is_virtual));
    json_t *gpus = json_array();
    for (size_t i = 0; i < report->gpus.count; i++)
        json_array_append_new(gpus, gpu_json(&report->gpus.items[i], report->has_segments));
    SET("gpus", gpus);
    SET("host", json_null());
    SET("findings", findings_json(report));
    print(out, object);
}

void mt_print_diff_json(FILE *out, const mt_diff *diff) {
    json_t *object = json_object();
    SET("schema", json_integer(SCHEMA));
    SET("virtual", json_boolean(diff->a->is_virtual || diff->b->is_virtual));
    SET("a", moment_json(&diff->a->lead->moment, false));
    SET("b", moment_json(&diff->b->lead->moment, false));
    SET("change", json_integer(diff->change));
    SET("roles", roles_json(diff->roles));
    SET("sites", ARRAY_OF(diff->sites, site_row_json));
    SET("modules", ARRAY_OF(diff->modules, module_row_json));
    SET("identical", json_boolean(diff->identical));
    SET("explanation", ARRAY_OF(diff->explanation, text_item_json));
    print(out, object);
}

#include "report/render/json/json.h"

#include "report/model/host.h"
#include "report/model/settings.h"
#include "report/render/json/parts.h"

enum { SCHEMA = 1 };

static json_t *frame_json(const mt_frame *frame) {
    return json_pack("{so so so}", "file", mt_json_text(frame->file), "line",
                     mt_json_number(frame->line ? (int64_t)frame->line : MT_UNKNOWN), "function",
                     mt_json_text(frame->function));
}

static json_t *site_json(const mt_site *site) {
    json_t *object = frame_json(&site->at);
    MT_SET("user", site->user.file ? frame_json(&site->user) : json_null());
    return object;
}

static json_t *with_stacks(json_t *object, const mt_stacks *stacks) {
    if (stacks->python.count || stacks->native.count) {
        MT_SET("python_stack", MT_ARRAY_OF(stacks->python, frame_json));
        MT_SET("native_stack", MT_ARRAY_OF(stacks->native, frame_json));
    }
    return object;
}

static json_t *text_item_json(const char *const *item) {
    return mt_json_text(*item);
}

static json_t *site_row_json(const mt_site_row *row) {
    json_t *object = json_pack("{so sI ss so so}", "site", site_json(&row->site), "bytes",
                               (json_int_t)row->bytes, "role", mt_roles[mt_main_role(row)].name, "node",
                               mt_json_text(row->node), "library", mt_json_text(row->library));
    return with_stacks(object, &row->stacks);
}

static json_t *module_row_json(const mt_module_row *row) {
    return json_pack("{so sI}", "name", mt_json_text(row->name), "bytes", (json_int_t)row->bytes);
}

static json_t *tensor_row_json(const mt_tensor_row *row) {
    return json_pack("{ss so so sI sI}", "role", mt_roles[row->kind.role].name, "dtype",
                     mt_json_text(row->kind.dtype), "shape", mt_json_shape(&row->kind), "count",
                     (json_int_t)row->count, "bytes", (json_int_t)row->bytes);
}

static json_t *roles_json(const int64_t bytes[MT_ROLES]) {
    json_t *object = json_object();
    for (mt_role role = 0; role < MT_ROLES; role++)
        MT_SET(mt_roles[role].name, json_integer(bytes[role]));
    return object;
}

static json_t *dtypes_json(const mt_moment *moment) {
    json_t *object = json_object();
    MT_EACH(row, moment->dtypes) {
        const char *role = mt_roles[row->role].name;
        if (!json_object_get(object, role))
            MT_SET(role, json_object());
        json_object_set_new(json_object_get(object, role), row->dtype ? mt_valid_utf8(row->dtype) : "unknown",
                            json_integer(row->bytes));
    }
    return object;
}

static json_t *library_row_json(const mt_library_row *row) {
    json_t *object = json_object();
    MT_SET("name", mt_json_text(row->library));
    MT_SET("kind", mt_json_text(mt_memory_kind_names[row->kind]));
    MT_SET("bytes", mt_json_number(row->bytes || row->kind != MT_MEMORY_IMPORTED ? row->bytes : MT_UNKNOWN));
    MT_SET("count", json_integer((json_int_t)row->count));
    MT_SET("site", site_json(&row->site));
    MT_SET("step", json_integer((json_int_t)row->step));
    MT_SET("phase", mt_json_text(mt_phase_names[row->phase]));
    MT_SET("range", mt_json_text(row->range));
    return with_stacks(object, &row->stacks);
}

static json_t *range_row_json(const mt_range_row *row) {
    return json_pack("{so sI}", "name", mt_json_text(row->name), "bytes", (json_int_t)row->bytes);
}

static json_t *range_peak_json(const mt_range_row *row) {
    return json_pack("{so sI sI}", "name", mt_json_text(row->name), "count", (json_int_t)row->count,
                     "max_allocated", (json_int_t)row->bytes);
}

static json_t *block_json(const mt_placed_block *block) {
    return json_pack("{sI sI ss so}", "offset", (json_int_t)block->offset, "bytes", (json_int_t)block->size,
                     "role", mt_roles[block->role].name, "site", site_json(&block->site));
}

static json_t *cache_json(const mt_cache_rows *rows) {
    json_t *array = json_array();
    MT_EACH(row, *rows)
        if (row->bytes > 0)
            json_array_append_new(
                array, json_pack("{so so sI sI so}", "stream", mt_json_number(row->owner.stream), "pool",
                                 mt_json_text(row->owner.pool), "bytes", (json_int_t)row->bytes, "pending",
                                 (json_int_t)row->pending, "site", site_json(&row->origin.site)));
    return array;
}

static json_t *segment_json(const mt_segment *segment) {
    json_t *object = json_object();
    MT_SET("address", json_integer((json_int_t)segment->address));
    MT_SET("bytes", json_integer((json_int_t)segment->size));
    MT_SET("allocated", json_integer((json_int_t)segment->used));
    MT_SET("largest_hole", json_integer(segment->largest_hole));
    MT_SET("expandable", json_boolean(segment->is_expandable));
    MT_SET("graph", json_boolean(segment->is_for_graph));
    MT_SET("stream", mt_json_number(segment->owner.stream));
    MT_SET("pool", mt_json_text(segment->owner.pool));
    MT_SET("pending", json_integer((json_int_t)segment->pending));
    MT_SET("blocks", MT_ARRAY_OF(segment->blocks, block_json));
    return object;
}

static json_t *from_nvml(const mt_moment *moment, int64_t bytes) {
    return moment->has_process ? json_integer(bytes) : json_null();
}

static json_t *moment_json(const mt_moment *moment, bool with_segments) {
    json_t *object = json_object();
    MT_SET("step", json_integer((json_int_t)moment->step));
    MT_SET("phase", mt_json_text(mt_phase_names[moment->phase]));
    MT_SET("microseconds", json_integer((json_int_t)moment->microseconds));
    MT_SET("allocated", json_integer(moment->allocated));
    MT_SET("before_attach", json_integer(moment->older));
    MT_SET("roles", roles_json(moment->roles));
    MT_SET("dtypes", dtypes_json(moment));
    MT_SET("overhead", json_pack("{sI sI so so}", "cache", (json_int_t)moment->cache, "libraries",
                                 (json_int_t)moment->libraries, "context", from_nvml(moment, moment->context),
                                 "unexplained", from_nvml(moment, moment->unexplained)));
    if (moment->managed > 0)
        json_object_set_new(json_object_get(object, "overhead"), "managed", json_integer(-moment->managed));
    MT_SET("cache", cache_json(&moment->cache_rows));
    MT_SET("process", from_nvml(moment, moment->process));
    MT_SET("card", json_pack("{so so}", "free", mt_json_number(moment->card_free), "other_processes",
                             mt_json_number(moment->other_processes)));
    MT_SET("libraries", MT_ARRAY_OF(moment->library_rows, library_row_json));
    MT_SET("largest_hole", mt_json_number(moment->largest_hole));
    if (with_segments)
        MT_SET("segments", moment->largest_hole == MT_UNKNOWN ? json_null()
                                                              : MT_ARRAY_OF(moment->segments, segment_json));
    MT_SET("open_ranges", MT_ARRAY_OF(moment->open_ranges, text_item_json));
    MT_SET("ranges", MT_ARRAY_OF(moment->ranges, range_row_json));
    MT_SET("sites", MT_ARRAY_OF(moment->sites, site_row_json));
    MT_SET("modules", MT_ARRAY_OF(moment->modules, module_row_json));
    MT_SET("tensors", MT_ARRAY_OF(moment->tensors, tensor_row_json));
    return object;
}

static json_t *oom_json(const mt_oom *oom) {
    json_t *object = json_object();
    MT_SET("request", json_integer(oom->request));
    MT_SET("step", json_integer((json_int_t)oom->step));
    MT_SET("phase", mt_json_text(mt_phase_names[oom->phase]));
    MT_SET("site", site_json(&oom->site));
    MT_SET("caught", json_boolean(oom->caught));
    MT_SET("description", mt_json_text(oom->description));
    MT_SET("dtype", mt_json_text(oom->tensor.dtype));
    MT_SET("shape", mt_json_shape(&oom->tensor));
    MT_SET("library", mt_json_text(oom->library));
    MT_SET("range", mt_json_text(oom->range));
    return with_stacks(object, &oom->stacks);
}

static json_t *failed_call_json(const mt_failed_call *call) {
    return json_pack("{so sI sI sI so so}", "call", mt_json_text(call->call), "error",
                     (json_int_t)call->error, "request", (json_int_t)call->request, "count",
                     (json_int_t)call->count, "library", mt_json_text(call->library), "site",
                     site_json(&call->site));
}

static json_t *blind_spot_json(const mt_blind_spot *spot) {
    return json_pack("{so so}", "cause", mt_json_text(spot->cause), "text", mt_json_text(spot->text));
}

static json_t *guess_json(const mt_guess *guess) {
    json_t *object = site_json(&guess->site);
    MT_SET("answer", mt_json_text(guess->answer));
    return object;
}

static json_t *holder_json(const mt_holder *holder) {
    return json_pack("{so ss so so so sI sI}", "path", mt_json_text(holder->path), "kind",
                     mt_holder_kind_names[holder->kind], "saved_by", mt_json_text(holder->saved_by), "root",
                     holder->root.file ? site_json(&(mt_site){holder->root, holder->is_users ? holder->root
                                                                                             : (mt_frame){0}})
                                       : json_null(),
                     "site", site_json(&holder->site), "bytes", (json_int_t)holder->bytes, "count",
                     (json_int_t)holder->count);
}

static json_t *search_json(const mt_holder_search *search) {
    return json_pack("{ss sI ss sb so}", "reason", mt_search_reason_names[search->reason], "step",
                     (json_int_t)search->step, "phase", mt_phase_names[search->phase], "cut_short",
                     search->was_cut_short, "rows", MT_ARRAY_OF(search->rows, holder_json));
}

static json_t *advice_json(const mt_advice *advice) {
    return json_pack(
        "{ss so so so sb so so sb ss sI}", "kind", advice->kind, "text", mt_json_text(advice->text), "saves",
        mt_json_number(advice->saves), "peak", mt_json_number(advice->peak), "helps", !advice->is_futile,
        "setting", mt_json_text(advice->setting), "reserved",
        mt_json_number(advice->reserved ? advice->reserved : MT_UNKNOWN), "tried", advice->was_tried, "cost",
        mt_cost_name(mt_cost_of(advice)), "ram", (json_int_t)advice->ram);
}

static json_t *finding_json(const mt_finding *finding) {
    /* An OOM repeats its cause, for a program that reads only the first finding. */
    const mt_finding *cause = finding->cause, *advised = cause ? cause : finding;
    json_t *all = json_array();
    for (size_t i = 0; i < advised->advice_count; i++)
        json_array_append_new(all, advice_json(&advised->advice[i]));
    const mt_holder *holder = cause ? &cause->holder : &finding->holder;
    return json_pack(
        "{ss sb sI sI so so so so}", "kind", finding->kind->name, "alarm", finding->kind->is_alarm, "rank",
        (json_int_t)finding->rank, "bytes", (json_int_t)finding->bytes, "site", site_json(&finding->site),
        "holder", holder->path ? holder_json(holder) : json_null(), "text",
        mt_json_text(cause ? mt_format("%s %s", finding->text, cause->text) : finding->text), "advice", all);
}

static json_t *configuration_json(const mt_configuration *ran) {
    json_t *object = json_object(), *dtypes = json_object(), *sharded = json_array(),
           *offloaded = json_object();
    for (mt_role role = 0; role < MT_ROLES; role++) {
        if (ran->dtypes[role])
            json_object_set_new(dtypes, mt_roles[role].name, mt_json_text(ran->dtypes[role]));
        if (ran->offloaded[role])
            json_object_set_new(offloaded, mt_roles[role].name, json_integer(ran->offloaded[role]));
    }
    if (ran->offloads_activations)
        json_object_set_new(offloaded, mt_roles[MT_ACTIVATIONS].name, json_null());
    for (unsigned part = 0; mt_shard_names[part]; part++)
        if (ran->sharded >> part & 1)
            json_array_append_new(sharded, json_string(mt_shard_names[part]));
    MT_SET("dtypes", dtypes);
    MT_SET("optimizer", mt_json_text(ran->optimizer));
    MT_SET("update", mt_json_text(ran->update));
    MT_SET("batch", mt_json_shape(&ran->batch));
    MT_SET("compiled", json_boolean(ran->is_compiled));
    MT_SET("framework", mt_json_text(ran->framework_words));
    MT_SET("sharded", sharded);
    MT_SET("offloaded", offloaded);
    MT_SET("allocator", mt_json_text(ran->allocator));
    MT_SET("allocator_settings", mt_json_text(ran->allocator_settings));
    return object;
}

static json_t *step_range_json(const mt_step_range *range) {
    return json_pack("[II]", (json_int_t)range->first, (json_int_t)range->last);
}

static json_t *gpu_json(const mt_gpu *gpu, bool with_segments) {
    static const char *const endings[] = {
        [MT_ENDED_UNKNOWN] = "unknown", [MT_ENDED_EXIT] = "exit",      [MT_STILL_RUNNING] = "running",
        [MT_ENDED_STOPPED] = "unknown", [MT_ENDED_KILLED] = "unknown", [MT_ENDED_OOM_KILLED] = "oom_killed"};
    static const char *const sources[] = {[MT_STEPS_BY_OPTIMIZER] = "optimizer",
                                          [MT_STEPS_BY_BACKWARD] = "backward",
                                          [MT_STEPS_BY_MODULE] = "module"};
    json_t *object = json_object();
    MT_SET("rank", mt_json_number(gpu->rank));
    MT_SET("world_size", mt_json_number(gpu->world_size));
    MT_SET("hostname", mt_json_text(gpu->hostname));
    MT_SET("pid", mt_json_number(gpu->pid));
    MT_SET("device", mt_json_number(mt_is_cpu(gpu) ? MT_UNKNOWN : (int64_t)gpu->device));
    MT_SET("name", mt_json_text(gpu->name));
    MT_SET("uuid", mt_json_text(gpu->uuid));
    MT_SET("capacity", mt_json_number(gpu->capacity));
    MT_SET("ended", mt_json_text(endings[gpu->ended]));
    MT_SET("exit_status", mt_json_number(gpu->exit_status));
    MT_SET("attached", json_boolean(gpu->is_attached));
    MT_SET("snapshot",
           gpu->snapshot ? json_pack("{so}", "history", mt_json_text(gpu->snapshot)) : json_null());
    MT_SET("lost_events", json_integer((json_int_t)gpu->lost_events));
    MT_SET("abridged", gpu->is_abridged
                           ? json_pack("{so}", "kept_steps", MT_ARRAY_OF(gpu->kept_steps, step_range_json))
                           : json_null());
    MT_SET("steps", json_integer((json_int_t)gpu->steps));
    MT_SET("step_source", mt_json_text(sources[gpu->step_source]));
    MT_SET("recomputed", gpu->recomputed == MT_UNKNOWN ? json_null() : json_boolean(gpu->recomputed));
    MT_SET("parameters", json_pack("{so so}", "trainable", mt_json_number(gpu->trainable_parameters),
                                   "frozen", mt_json_number(gpu->frozen_parameters)));
    if (gpu->offloaded_parameters > 0)
        json_object_set_new(json_object_get(object, "parameters"), "offloaded",
                            json_integer((json_int_t)gpu->offloaded_parameters));
    MT_SET("ran", gpu->ran.is_known ? configuration_json(&gpu->ran) : json_null());
    MT_SET("allocations", json_integer(gpu->allocations));
    MT_SET("max_allocated", json_integer(gpu->max_allocated));
    MT_SET("max_reserved", mt_json_number(mt_is_cpu(gpu) ? MT_UNKNOWN : gpu->max_reserved));
    MT_SET("max_asleep", json_integer(gpu->max_asleep));
    MT_SET("managed", json_integer(gpu->managed));
    MT_SET("moment", gpu->has_moment ? moment_json(&gpu->moment, with_segments) : json_null());
    MT_SET("fullest", gpu->has_fullest ? moment_json(&gpu->fullest, false) : json_null());
    MT_SET("holders", MT_ARRAY_OF(gpu->searches, search_json));
    MT_SET("ooms", MT_ARRAY_OF(gpu->ooms, oom_json));
    MT_SET("failed_calls", MT_ARRAY_OF(gpu->failed_calls, failed_call_json));
    MT_SET("ranges", MT_ARRAY_OF(gpu->ranges, range_peak_json));
    MT_SET("unseen", MT_ARRAY_OF(gpu->unseen, blind_spot_json));
    MT_SET("guessed_values",
           gpu->is_virtual && !gpu->follows_values ? json_null() : MT_ARRAY_OF(gpu->guesses, guess_json));
    return object;
}

static json_t *gpus_json(const mt_gpus *gpus, bool with_segments) {
    json_t *array = json_array();
    MT_EACH(gpu, *gpus)
        json_array_append_new(array, gpu_json(gpu, with_segments));
    return array;
}

static json_t *host_peak_json(const mt_host *host) {
    const mt_host_figures *peak = &host->peak;
    json_t *object = json_object(), *kinds = json_object();
    for (mt_host_kind kind = 0; kind < MT_HOST_KINDS; kind++)
        json_object_set_new(kinds, mt_host_kind_names[kind], json_integer(host->tensors.kinds[kind]));
    MT_SET("step", json_integer((json_int_t)host->step));
    MT_SET("phase", mt_json_text(mt_phase_names[host->phase]));
    MT_SET("total", json_integer(peak->total));
    MT_SET("at_least", json_boolean(host->is_lower_bound));
    MT_SET("anonymous", json_integer(peak->anonymous));
    MT_SET("shared", json_integer(peak->shared));
    MT_SET("pinned", json_integer(peak->pinned));
    MT_SET("page_cache", json_integer(peak->page_cache));
    MT_SET("buff_cache", json_integer(peak->page_cache + peak->shared_cache));
    MT_SET("swap", json_integer(peak->swap));
    MT_SET("free", json_integer(peak->room));
    MT_SET("tensor_bytes", json_integer(host->tensors.bytes));
    MT_SET("tensor_kinds", kinds);
    MT_SET("queued", json_integer(host->tensors.queued));
    MT_SET("roles", roles_json(host->tensors.roles));
    MT_SET("sites", MT_ARRAY_OF(host->tensors.sites, site_row_json));
    MT_SET("tensors", MT_ARRAY_OF(host->tensors.tensors, tensor_row_json));
    return object;
}

static json_t *process_json(const mt_host_process *process) {
    return json_pack("{sI so so sI sI}", "pid", (json_int_t)process->pid, "rank",
                     mt_json_number(process->rank), "name", mt_json_text(process->name), "max_private",
                     (json_int_t)process->max_private, "unexplained_growth",
                     (json_int_t)process->unexplained_growth);
}

static json_t *host_json(const mt_host *host) {
    json_t *object = json_object();
    MT_SET("hostname", mt_json_text(host->hostname));
    MT_SET("limit", mt_json_number(host->peak.limit > 0 ? host->peak.limit : MT_UNKNOWN));
    MT_SET("threshold", json_integer(host->threshold));
    MT_SET("peak", host_peak_json(host));
    MT_SET("startup", json_integer(host->startup));
    MT_SET("steady", mt_json_number(host->steady));
    MT_SET("processes", MT_ARRAY_OF(host->processes, process_json));
    MT_SET("notes", MT_ARRAY_OF(host->notes, text_item_json));
    return object;
}

static void print(FILE *out, json_t *object) {
    json_dumpf(object, out, JSON_INDENT(1) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(object);
}

static json_t *report_json(const mt_report *report) {
    json_t *object = json_object();
    MT_SET("schema", json_integer(SCHEMA));
    MT_SET("virtual", json_boolean(report->is_virtual));
    MT_SET("earlier_attempts", json_integer(report->coverage.earlier_attempts));
    MT_SET("missing_ranks", json_integer(report->coverage.missing));
    MT_SET("workers_removed", json_boolean(report->coverage.lacks_workers));
    bool is_on_cpu = mt_is_cpu(report->lead);
    MT_SET("gpus", gpus_json(is_on_cpu ? &report->idle_gpus : &report->gpus, report->has_segments));
    MT_SET("cpus", is_on_cpu ? gpus_json(&report->gpus, report->has_segments) : json_array());
    MT_SET("host", report->host ? host_json(report->host) : json_null());
    MT_SET("findings", MT_ARRAY_OF(report->findings, finding_json));
    return object;
}

void mt_print_report_json(FILE *out, const mt_report *report) {
    print(out, report_json(report));
}

static json_t *plans_json(const mt_verdict *verdict) {
    json_t *array = json_array();
    MT_EACH(plan, verdict->plans) {
        json_t *changes = json_array();
        json_int_t needs = plan->peak + plan->beside + verdict->estimated;
        for (size_t i = 0; i < plan->count; i++)
            json_array_append_new(changes, advice_json(&plan->changes[i]));
        json_array_append_new(array,
                              json_pack("{so sI sb so}", "changes", changes, "needs", needs, "tried",
                                        plan->was_tried, "untried_because", mt_json_text(plan->remark)));
    }
    return array;
}

static json_t *varied_run_json(const mt_varied_run *run) {
    return json_pack("{sI sb sI}", "value", (json_int_t)run->value, "fits", run->fits, "needs",
                     (json_int_t)run->needs);
}

static json_t *variation_json(const mt_variation *variation) {
    return json_pack("{so so so}", "name", mt_json_text(variation->name), "largest",
                     mt_json_number(variation->largest), "runs",
                     MT_ARRAY_OF(variation->runs, varied_run_json));
}

void mt_print_verdict_json(FILE *out, const mt_verdict *verdict) {
    json_t *object = json_object();
    MT_SET("schema", json_integer(SCHEMA));
    MT_SET("fits", verdict->fits == MT_UNKNOWN ? json_null() : json_boolean(verdict->fits));
    MT_SET("capacity", json_integer(verdict->card.capacity));
    MT_SET("needs", mt_json_number(verdict->needs));
    MT_SET("estimated", mt_json_number(verdict->estimated));
    MT_SET("range", verdict->least == MT_UNKNOWN
                        ? json_null()
                        : json_pack("[II]", (json_int_t)verdict->least, (json_int_t)verdict->most));
    MT_SET("close", json_boolean(verdict->is_close));
    MT_SET("at_least", json_boolean(verdict->is_lower_bound));
    MT_SET("extended", json_integer(verdict->growth));
    MT_SET("skewed_needs", mt_json_number(verdict->skewed_needs));
    MT_SET("host_needs", mt_json_number(verdict->host_needs));
    MT_SET("world_size", verdict->world_size ? json_integer(verdict->world_size) : json_null());
    MT_SET("paged", json_integer(verdict->worst ? verdict->worst->managed : 0));
    MT_SET("failure", mt_json_text(verdict->failure));
    const mt_coverage_of_job *covered = &verdict->covered;
    MT_SET("covered", json_pack("{sI sb sb sb so so}", "steps", (json_int_t)covered->steps, "evaluation",
                                covered->evaluation, "save", covered->save, "finished", covered->finished,
                                "text", mt_json_text(covered->sentence), "untried",
                                MT_ARRAY_OF(covered->untried, text_item_json)));
    MT_SET("cards", MT_ARRAY_OF(verdict->roomy, text_item_json));
    MT_SET("tight_cards", MT_ARRAY_OF(verdict->tight, text_item_json));
    MT_SET("cures", MT_ARRAY_OF(verdict->cures, advice_json));
    MT_SET("plans", plans_json(verdict));
    MT_SET("obstacle", mt_json_text(verdict->obstacle));
    MT_SET("vary", verdict->variation ? variation_json(verdict->variation) : json_null());
    MT_SET("warnings", MT_ARRAY_OF(verdict->warnings, text_item_json));
    MT_SET("run", mt_json_text(verdict->report ? verdict->report->run : NULL));
    MT_SET("report", verdict->report ? report_json(verdict->report) : json_null());
    print(out, object);
}

static json_t *difference_json(const mt_difference *difference) {
    return json_pack("{ss so so}", "name", difference->name, "a", mt_json_text(difference->a), "b",
                     mt_json_text(difference->b));
}

void mt_print_diff_json(FILE *out, const mt_diff *diff) {
    json_t *object = json_object();
    MT_SET("schema", json_integer(SCHEMA));
    MT_SET("virtual", json_boolean(diff->a->is_virtual || diff->b->is_virtual));
    MT_SET("a", moment_json(&diff->a->lead->moment, false));
    MT_SET("b", moment_json(&diff->b->lead->moment, false));
    MT_SET("change", json_integer(diff->change));
    MT_SET("reserved_change", diff->has_reserved ? json_integer(diff->reserved_change) : json_null());
    MT_SET("host_change", diff->has_host ? json_integer(diff->host_change) : json_null());
    MT_SET("roles", roles_json(diff->roles));
    MT_SET("sites", MT_ARRAY_OF(diff->sites, site_row_json));
    MT_SET("modules", MT_ARRAY_OF(diff->modules, module_row_json));
    MT_SET("differences", MT_ARRAY_OF(diff->differences, difference_json));
    MT_SET("identical", json_boolean(diff->identical));
    MT_SET("explanation", MT_ARRAY_OF(diff->explanation, text_item_json));
    print(out, object);
}

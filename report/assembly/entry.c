#include "report/assembly/entry.h"

#include "report/findings/findings.h"
#include "report/findings/peak_window/configuration.h"
#include "report/findings/rules/oom.h"
#include "report/index/host_log.h"
#include "report/query/blind_spots.h"
#include "report/query/guesses.h"
#include "report/query/moments/breakdown.h"
#include "report/query/moments/overhead.h"
#include "report/query/moments/summary.h"
#include "report/query/symbols/sites.h"

static void describe_process(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu) {
    const mt_reader *reader = trace->reader;
    gpu->rank = mt_number_property(reader, "rank", 0);
    gpu->world_size = mt_number_property(reader, "world_size", MT_UNKNOWN);
    gpu->pid = mt_number_property(reader, "pid", MT_UNKNOWN);
    gpu->hostname = mt_intern(mt_property(reader, "hostname"));
    gpu->is_virtual = mt_property(reader, "virtual") && !mt_is_cpu(gpu);
    gpu->uses_torch = trace->uses_allocator;
    gpu->is_attached = trace->is_attached;
    gpu->was_detached = survey->was_detached;
    gpu->ended = mt_ending_of(reader, survey);
    gpu->exit_status = mt_exit_status_of(reader, survey);
    gpu->was_offered_gpu = mt_number_property(reader, "gpu_offered", 0) != 0;
    gpu->lost_events = mt_reader_lost_events(reader);
    gpu->is_abridged = survey->is_abridged;
    if (survey->is_abridged)
        gpu->kept_steps = mt_kept_steps(&survey->timeline);
    gpu->lacks_details = mt_property(reader, MT_DEFINITIONS_FULL) != NULL;
    gpu->started = mt_number_property(reader, "unix_time", 0);
    gpu->events = survey->events;
    gpu->steps = survey->timeline.steps;
    gpu->step_source = survey->timeline.source;
}

static void describe_device(const mt_reader *reader, const mt_device_survey *surveyed, mt_gpu *gpu) {
    gpu->capacity = MT_UNKNOWN;
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_DEVICE); id++) {
        const mt_device *device = mt_definition(reader, MT_DEVICE, id);
        if (device->index != gpu->device)
            continue;
        gpu->name = mt_text_of(reader, device->name);
        gpu->uuid = mt_text_of(reader, device->uuid);
        if (device->capacity)
            gpu->capacity = (int64_t)device->capacity;
    }
    gpu->recomputed = surveyed->has_recomputed ? true : surveyed->has_compiled ? MT_UNKNOWN : false;
    gpu->trainable_parameters = surveyed->trainable_parameters;
    gpu->frozen_parameters = surveyed->frozen_parameters;
    gpu->allocations = (int64_t)surveyed->allocations;
    gpu->max_allocated = surveyed->max_allocated;
    gpu->max_reserved = surveyed->max_reserved;
    gpu->max_process = surveyed->max_process;
    if (surveyed->first_context)
        gpu->first_site = mt_site_of(reader, mt_definition(reader, MT_CONTEXT, surveyed->first_context));
}

static void list_ooms(const mt_trace *trace, const mt_survey *survey, bool with_stacks, mt_gpu *gpu) {
    const mt_device_survey *surveyed = &survey->devices[gpu->device];
    for (size_t i = 0; i < surveyed->refusals.count; i++) {
        const mt_refusal *refusal = &surveyed->refusals.items[i];
        const mt_context_traits *context = &trace->contexts[refusal->context];
        const mt_span *span = mt_span_of(&survey->timeline, refusal->event);
        mt_oom oom = {
            .request = refusal->size > INT64_MAX ? INT64_MAX : (int64_t)refusal->size,
            .step = span->step,
            .phase = context->recomputes ? MT_PHASE_RECOMPUTE
                     : span->is_left_out ? mt_likely_phase(context)
                                         : span->phase,
            .site = mt_site_of(trace->reader, context->facts),
            .caught = gpu->exit_status == 0 || survey->last_progress > refusal->event ||
                      i + 1 < surveyed->refusals.count,
            .ended_work =
                survey->last_progress <= refusal->event &&
                (context->facts->outermost_module || context->facts->flags & MT_CONTEXT_IN_BACKWARD ||
                 (survey->timeline.steps == 0 && mt_number_property(trace->reader, "has_optimizer", 0))),
            .library = mt_library_that_asked(trace->reader, context->facts),
            .range = mt_text_of(trace->reader, refusal->range),
            .tensor = mt_tensor_kind_of(trace->reader, refusal->shape, MT_OTHER),
            .stacks = mt_stacks_of(trace->reader, context->facts, with_stacks),
        };
        oom.description = mt_describe_request(gpu, &oom);
        *MT_APPEND(gpu->ooms) = oom;
    }
}

static void list_failed_calls(const mt_trace *trace, const mt_device_survey *surveyed, mt_gpu *gpu) {
    for (size_t i = 0; i < surveyed->failures.count; i++) {
        const mt_failure *failure = &surveyed->failures.items[i];
        const mt_context *context = trace->contexts[failure->context].facts;
        *MT_APPEND(gpu->failed_calls) =
            (mt_failed_call){mt_intern(mt_string(trace->reader, failure->call)),
                             mt_library_that_asked(trace->reader, context),
                             failure->error,
                             failure->size > INT64_MAX ? INT64_MAX : failure->size,
                             failure->count,
                             mt_site_of(trace->reader, context)};
    }
}

static void list_ranges(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu) {
    const mt_device_survey *surveyed = &survey->devices[gpu->device];
    for (size_t i = 0; i < surveyed->ranges.count; i++) {
        const mt_range_peak *range = &surveyed->ranges.items[i];
        *MT_APPEND(gpu->ranges) = (mt_range_row){range->peak, mt_text_of(trace->reader, range->name),
                                                 survey->ranges[range->name].count};
    }
    MT_SORT(gpu->ranges, mt_largest_first);
}

static void describe_moment(const mt_trace *trace, const mt_timeline *timeline, const mt_gpu *gpu,
                            mt_snapshot *snapshot, const mt_report_request *request, mt_moment *moment) {
    *moment = mt_break_down(trace, timeline, snapshot, request->with_stacks);
    moment->name = request->moment.name;
    mt_account_for_overhead(trace, timeline, snapshot, gpu->capacity, request->with_stacks, moment);
    if (request->with_segments)
        mt_take_segments(trace, snapshot, moment);
}

/* Both come from one pass. */
static mt_read_status add_moment_and_findings(const mt_trace *trace, const mt_survey *survey,
                                              const mt_report_request *request, mt_gpu *gpu,
                                              mt_error *no_moment) {
    uint64_t position = 0;
    mt_error missing = mt_locate_moment(trace, survey, gpu->device, &request->moment, &position);
    *no_moment = *no_moment ? *no_moment : missing;
    gpu->has_moment = !missing;
    bool is_studied = request->with_findings && gpu->uses_torch && gpu->max_allocated > 0;
    if (missing && !is_studied)
        return MT_READ_OK;
    mt_peak_window window = {0};
    mt_life_listener student =
        is_studied ? mt_begin_peak_window(trace, survey, gpu, &window) : (mt_life_listener){0};
    mt_snapshot snapshot;
    mt_read_status status = mt_take_snapshot(trace, &survey->timeline, gpu->device, missing ? 0 : position,
                                             is_studied ? &student : NULL, &snapshot);
    if (status == MT_READ_OK && !missing) {
        describe_moment(trace, &survey->timeline, gpu, &snapshot, request, &gpu->moment);
        mt_summarise(gpu);
    }
    if (status == MT_READ_OK && is_studied) {
        mt_finish_peak_window(&window, &snapshot.hindsight);
        gpu->ran = mt_configuration_of(&window, gpu);
        mt_apply_rules(&window, gpu);
    }
    mt_snapshot_free(&snapshot);
    mt_peak_window_free(&window);
    return status;
}

static mt_read_status add_last_oom(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu) {
    const mt_report_request request = {.moment = {MT_AT_OOM, .name = mt_intern("oom")},
                                       .with_segments = true};
    uint64_t position;
    if (mt_locate_moment(trace, survey, gpu->device, &request.moment, &position))
        return MT_READ_OK;
    mt_snapshot snapshot;
    mt_read_status status =
        mt_take_snapshot(trace, &survey->timeline, gpu->device, position, NULL, &snapshot);
    if (status == MT_READ_OK) {
        describe_moment(trace, &survey->timeline, gpu, &snapshot, &request, &gpu->at_last_oom);
        mt_explain_last_oom(gpu);
    }
    mt_snapshot_free(&snapshot);
    return status;
}

mt_read_status mt_fill_entry(const mt_trace *trace, const mt_survey *survey, const mt_report_request *request,
                             mt_gpu *gpu, mt_error *no_moment) {
    const mt_device_survey *surveyed = &survey->devices[gpu->device];
    describe_process(trace, survey, gpu);
    describe_device(trace->reader, surveyed, gpu);
    list_ooms(trace, survey, request->with_stacks, gpu);
    list_failed_calls(trace, surveyed, gpu);
    list_ranges(trace, survey, gpu);
    mt_find_blind_spots(trace->reader, surveyed, gpu);
    mt_find_guesses(trace->reader, gpu);
    mt_read_status status = add_last_oom(trace, survey, gpu);
    return status == MT_READ_OK ? add_moment_and_findings(trace, survey, request, gpu, no_moment) : status;
}

#include "report/assembly/parts.h"

#include "report/findings/rules.h"
#include "report/query/blind_spots.h"
#include "report/query/moments/breakdown.h"
#include "report/query/moments/cache.h"
#include "report/query/symbols/sites.h"
#include "report/query/verdicts/rise.h"
#include "report/query/verdicts/status.h"

static void describe_process(const mt_query *query, mt_gpu *gpu) {
    const mt_reader *reader = query->trace->reader;
    const mt_process_ending *ending = &query->index->ending;
    gpu->rank = mt_number_property(reader, "rank", 0);
    gpu->world_size = mt_number_property(reader, "world_size", MT_UNKNOWN);
    gpu->pid = mt_number_property(reader, "pid", MT_UNKNOWN);
    gpu->hostname = mt_intern(mt_property(reader, "hostname"));
    gpu->is_virtual = mt_property(reader, "virtual") && !mt_is_cpu(gpu);
    gpu->has_allocator = mt_has_allocator(query->trace, gpu->device);
    const char *owner = mt_property(reader, MT_ALLOCATOR_OF);
    gpu->is_pytorch = gpu->has_allocator && (!owner || strcmp(owner, MT_OF_PYTORCH) == 0);
    gpu->is_attached = query->trace->kind.is_attached && !query->trace->kind.is_snapshot;
    gpu->snapshot = mt_intern(mt_property(reader, MT_SNAPSHOT));
    gpu->began_mid_run = query->trace->kind.is_attached;
    gpu->lacks_passes = mt_lacks_passes(query);
    gpu->is_of_block = query->trace->kind.is_of_block;
    gpu->was_detached = ending->was_detached;
    gpu->ended = ending->how;
    gpu->exit_status = ending->exit_status;
    gpu->was_offered_gpu = mt_number_property(reader, "gpu_offered", 0) != 0;
    gpu->lost_events = ending->lost_events;
    gpu->is_abridged = query->index->gaps.count > 0;
    if (gpu->is_abridged)
        gpu->kept_steps = mt_kept_steps(query->timeline);
    gpu->lacks_details = mt_property(reader, MT_DEFINITIONS_FULL) != NULL;
    gpu->started = mt_number_property(reader, "unix_time", 0);
    gpu->steps = query->timeline->steps;
    gpu->step_source = query->timeline->source;
}

static void describe_device(const mt_query *query, mt_gpu *gpu) {
    const mt_reader *reader = query->trace->reader;
    const mt_device_facts *facts = query->facts;
    mt_device device = mt_latest_device(query->trace, gpu->device);
    gpu->name = mt_text_of(reader, device.name);
    gpu->uuid = mt_text_of(reader, device.uuid);
    gpu->capacity = device.capacity ? (int64_t)device.capacity : MT_UNKNOWN;
    gpu->recomputed = facts->has_recomputed ? true : facts->has_compiled ? MT_UNKNOWN : false;
    if (gpu->snapshot && !facts->has_recomputed && !query->index->stretches.has_backward)
        gpu->recomputed = MT_UNKNOWN;
    mt_parameter_count parameters = mt_parameters_on(&query->index->devices, gpu->device);
    gpu->trainable_parameters = parameters.is_known ? parameters.trainable : MT_UNKNOWN;
    gpu->frozen_parameters = parameters.is_known ? parameters.frozen : MT_UNKNOWN;
    gpu->offloaded_parameters = parameters.offloaded;
    gpu->allocations = (int64_t)facts->last.allocations;
    gpu->max_allocated = facts->peak.bytes;
    gpu->max_reserved = facts->max_reserved;
    gpu->max_process = facts->max_process;
    if (facts->first_context)
        gpu->first_site = mt_site_of(reader, mt_definition(reader, MT_CONTEXT, facts->first_context));
}

static void list_ooms(const mt_query *query, bool with_stacks, mt_gpu *gpu) {
    const mt_trace *trace = query->trace;
    MT_EACH(row, query->facts->ooms) {
        const mt_context_traits *context = &trace->contexts[row->context];
        const mt_span *span = mt_span_of(query->timeline, row->event);
        mt_oom oom = {
            .request = (int64_t)mt_smaller(row->size, INT64_MAX),
            .step = span->step,
            .phase = context->recomputes ? MT_PHASE_RECOMPUTE
                     : span->is_left_out ? mt_likely_phase(context)
                                         : span->phase,
            .site = mt_site_of(trace->reader, context->facts),
            .caught = mt_was_oom_caught(query, row),
            .ended_work =
                query->index->devices.last_progress <= row->event &&
                (context->facts->outermost_module || context->facts->flags & MT_CONTEXT_IN_BACKWARD ||
                 (query->timeline->steps == 0 && mt_number_property(trace->reader, "has_optimizer", 0))),
            .library = mt_library_that_asked(trace->reader, context->facts),
            .range = mt_text_of(trace->reader, row->range),
            .tensor = mt_tensor_kind_of(trace->reader, row->shape, MT_OTHER),
            .owner = mt_cache_owner_of(query, row->owner, context->is_in_graph_pool),
            .stacks = mt_stacks_of(trace->reader, context->facts, with_stacks),
        };
        oom.description = context->cudnn ? "cuDNN's workspace" : mt_describe_request(gpu, &oom);
        *MT_APPEND(gpu->ooms) = oom;
    }
}

static void list_failed_calls(const mt_query *query, mt_gpu *gpu) {
    const mt_reader *reader = query->trace->reader;
    MT_EACH(failure, query->facts->failures) {
        const mt_context *context = query->trace->contexts[failure->context].facts;
        *MT_APPEND(gpu->failed_calls) = (mt_failed_call){mt_intern(mt_string(reader, failure->call)),
                                                         mt_library_that_asked(reader, context),
                                                         failure->error,
                                                         mt_smaller(failure->size, INT64_MAX),
                                                         failure->count,
                                                         mt_site_of(reader, context)};
    }
}

static void list_ranges(const mt_query *query, mt_gpu *gpu) {
    const mt_ranges *ranges = &query->index->ranges;
    MT_EACH(range, query->facts->ranges) {
        const mt_range_use *use =
            &ranges->uses.items[mt_find_key(&ranges->names, &range->name, sizeof range->name)];
        *MT_APPEND(gpu->ranges) =
            (mt_range_row){range->peak.bytes, mt_text_of(query->trace->reader, range->name), use->count};
    }
    MT_SORT(gpu->ranges, mt_largest_first);
}

static mt_error describe_moment(mt_query *query, const mt_gpu *gpu, const mt_report_request *request,
                                mt_moment *moment) {
    uint64_t position = 0;
    mt_error missing = mt_locate_moment(query, &request->moment, &position);
    if (missing)
        return missing;
    mt_state state = mt_state_at(query, position);
    *moment = mt_break_down(query, &state, request->with_stacks);
    moment->name = request->moment.name;
    mt_account_for_overhead(query, &state, gpu->capacity, request->with_stacks, moment);
    mt_add_segments(query, &state, request->with_segments || (gpu->snapshot && moment == &gpu->moment),
                    moment);
    mt_state_free(&state);
    return NULL;
}

static void add_holders(mt_query *query, mt_gpu *gpu) {
    if (query->index->searches.held.count == 0)
        return;
    mt_allocations live = mt_allocations_at(query, gpu->moment.position);
    gpu->holders = mt_holders_of(query, &live, gpu->moment.position);
    free(live.items);
}

static void add_findings(mt_query *query, mt_gpu *gpu) {
    mt_peak_window window = mt_peak_window_of(query);
    gpu->ran = mt_configuration_of(&window, gpu);
    mt_apply_rules(&window, gpu);
    mt_peak_window_free(&window);
}

void mt_fill_entry(mt_query *query, const mt_report_request *request, mt_gpu *gpu, mt_error *no_moment) {
    gpu->device = query->device;
    gpu->index = query->index;
    describe_process(query, gpu);
    describe_device(query, gpu);
    list_ooms(query, request->with_stacks, gpu);
    list_failed_calls(query, gpu);
    list_ranges(query, gpu);
    mt_find_blind_spots(query, gpu);
    mt_find_guesses(query->trace->reader, gpu);
    if (gpu->is_virtual && !mt_is_cpu(gpu))
        gpu->status = mt_job_status_of(query->index);
    if (!mt_is_cpu(gpu))
        gpu->rise = mt_rise_of(query->index, query->device);
    const mt_report_request at_oom = {.moment = {MT_AT_OOM, .name = mt_intern("oom")}, .with_segments = true};
    if (!describe_moment(query, gpu, &at_oom, &gpu->at_last_oom))
        mt_explain_last_oom(gpu);
    const mt_report_request at_fullest = {.moment = {MT_AT_FULLEST, .name = mt_intern("fullest")}};
    /* A virtual card that was let past its limit never had to give its cache back. */
    bool is_overdrawn =
        gpu->is_virtual && gpu->capacity > 0 && gpu->max_reserved > gpu->capacity + gpu->max_asleep;
    gpu->has_fullest = !is_overdrawn && !mt_lacks_history(gpu) && mt_is_fuller_than_peak(query) &&
                       !describe_moment(query, gpu, &at_fullest, &gpu->fullest);
    mt_error missing = describe_moment(query, gpu, request, &gpu->moment);
    *no_moment = *no_moment ? *no_moment : missing;
    gpu->has_moment = !missing;
    if (gpu->has_moment) {
        add_holders(query, gpu);
        mt_summarise(gpu);
        mt_summarise_sleep(query, gpu);
        mt_summarise_managed(query, gpu);
    }
    if (request->with_searches)
        gpu->searches = mt_list_searches(query);
    if (request->with_findings && gpu->is_pytorch && gpu->max_allocated > 0 && !mt_lacks_history(gpu))
        add_findings(query, gpu);
}

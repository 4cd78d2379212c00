#include "report/index/survey.h"

/* The counts that matter are those while training, not after a model is frozen for export. */
typedef struct {
    int64_t trainable, frozen;
} parameter_count;

static mt_device_survey *use_device(mt_survey *survey, uint64_t index) {
    survey->devices[index].is_used = true;
    if (index >= survey->devices_end)
        survey->devices_end = (unsigned)index + 1;
    return &survey->devices[index];
}

static void raise_range_peak(mt_device_survey *device, uint64_t name, int64_t allocated, uint64_t position) {
    mt_range_peak *range = name ? MT_ROW(device->ranges, device->range_index, name) : NULL;
    if (range && (!range->name || allocated > range->peak))
        *range = (mt_range_peak){name, allocated, position};
}

static void note_range(mt_survey *survey, const mt_replay *replay, uint64_t name) {
    if (survey->ranges[name].count++ == 0)
        survey->ranges[name].first = replay->position;
    for (unsigned index = 0; index < survey->devices_end && !replay->is_in_gap; index++)
        if (survey->devices[index].is_used)
            raise_range_peak(&survey->devices[index], name, replay->totals[index].allocated,
                             replay->position);
}

/* With backend:cudaMallocAsync, PyTorch may trim its pool and ask again before the job hears of a failure.
 * The job's own second try would come by the same native path. */
static bool is_allocators_retry(const mt_device_survey *device, const mt_replay *replay,
                                const mt_event *event) {
    const mt_refusal *last =
        device->refusals.count ? &device->refusals.items[device->refusals.count - 1] : NULL;
    if (!last || last->event != device->last_request || last->was_retried || !event->context->is_by_allocator)
        return false;
    const mt_context *first = replay->trace->contexts[last->context].facts, *second = event->context->facts;
    uint64_t size = event->block ? event->block->size : event->record.oom.size;
    return size == last->size && first->python == second->python && first->native != second->native;
}

static void note_refusal(mt_device_survey *device, const mt_replay *replay, const mt_event *event) {
    bool is_retry = is_allocators_retry(device, replay, event);
    device->refusals.count -= is_retry;
    device->last_request = event->number;
    const mt_record *record = &event->record;
    if (event->meaning == MT_TENSOR_REFUSED)
        *MT_APPEND(device->refusals) = (mt_refusal){event->number,
                                                    record->oom.size,
                                                    record->oom.context,
                                                    record->oom.shape,
                                                    mt_range_around(&replay->ranges, event->context->facts),
                                                    is_retry};
}

static void note_request(mt_survey *survey, const mt_replay *replay, const mt_event *event,
                         bool is_in_partial_step) {
    const mt_context *facts = event->context->facts;
    mt_device_survey *device = use_device(survey, facts->device);
    const mt_totals *totals = &replay->totals[facts->device];
    device->has_recomputed |= event->context->recomputes;
    device->has_compiled |= event->context->is_compiled;
    device->allocations = totals->allocations;
    if (totals->reserved > device->max_reserved)
        device->max_reserved = totals->reserved;
    /* After an attach, the same peak may come again in a whole step, or with more of its lines known. */
    bool is_better_known =
        totals->older < device->older_at_peak || (device->peaked_in_partial_step && !is_in_partial_step);
    if (totals->allocated > device->max_allocated ||
        (totals->allocated == device->max_allocated && is_better_known)) {
        device->max_allocated = totals->allocated;
        device->older_at_peak = totals->older;
        device->peaked_in_partial_step = is_in_partial_step;
        device->peak = replay->position;
    }
    for (size_t i = 0; i < replay->ranges.count; i++)
        raise_range_peak(device, replay->ranges.items[i].name, totals->allocated, replay->position);
    note_refusal(device, replay, event);
    bool is_work =
        facts->outermost_module || facts->flags & MT_CONTEXT_IN_BACKWARD || !replay->trace->uses_allocator;
    if (event->meaning == MT_TENSOR_BORN && is_work)
        survey->last_progress = event->number;
}

static void note_crest(mt_survey *survey, const mt_replay *replay, const mt_event *event,
                       const mt_timeline_builder *builder) {
    mt_device_survey *device = &survey->devices[event->context->facts->device];
    mt_peak now = {replay->totals[event->context->facts->device].allocated, replay->position};
    mt_peak *last = device->crests.count ? &device->crests.items[device->crests.count - 1] : NULL;
    if (!last)
        device->first_context = (uint64_t)(event->context - replay->trace->contexts);
    if (!last || last->position <= builder->stretches.items[builder->stretches.count - 1].start)
        *MT_APPEND_LONG(device->crests) = now;
    else if (now.bytes > last->bytes)
        *last = now;
}

static void note_gap_totals(mt_survey *survey, const mt_replay *replay, const mt_gap_totals *gap) {
    mt_device_survey *device = use_device(survey, gap->device);
    device->allocations = replay->totals[gap->device].allocations;
    if ((int64_t)gap->reserved > device->max_reserved)
        device->max_reserved = (int64_t)gap->reserved;
    device->changes += MT_POINTS_OF_A_GAP;
}

static void note_cuda_allocation(mt_survey *survey, const mt_replay *replay, const mt_event *event) {
    uint64_t index = event->context->facts->device;
    mt_device_survey *device = use_device(survey, index);
    if (device->max_allocated == 0 && !replay->is_in_gap &&
        replay->totals[index].libraries >= device->max_libraries) {
        device->max_libraries = replay->totals[index].libraries;
        device->peak = replay->position;
    }
}

static void note_failure(mt_survey *survey, const mt_event *event) {
    mt_device_survey *device = use_device(survey, event->context->facts->device);
    const __typeof__(event->record.failed_call) *call = &event->record.failed_call;
    const uint64_t key[] = {call->call, call->error, call->context};
    mt_failure *failure = MT_ROW(device->failures, device->failure_index, key);
    if (failure->count++ == 0)
        *failure = (mt_failure){call->call, call->error, call->size, call->context, 1};
}

typedef struct {
    mt_survey *survey;
    const mt_survey_listener *listener;
} pass;

static void pass_on_host(void *owner, const mt_record *record) {
    const mt_survey_listener *listener = ((const pass *)owner)->listener;
    listener->on_host(listener->owner, record);
}

static void note_sample(void *owner, const mt_replay *replay, const mt_record *record) {
    (void)replay;
    mt_device_survey *device = use_device(((const pass *)owner)->survey, record->sample.device);
    device->gap = (mt_sample_gap)record->sample.gap;
    if ((int64_t)record->sample.process > device->max_process)
        device->max_process = (int64_t)record->sample.process;
    device->has_whole_sample |= device->gap == MT_SAMPLE_WHOLE;
}

static void settle_parameters(mt_survey *survey, const parameter_count *latest) {
    for (size_t device = 0; device < MT_MAX_DEVICES; device++) {
        survey->devices[device].trainable_parameters = latest[device].trainable;
        survey->devices[device].frozen_parameters = latest[device].frozen;
    }
}

mt_read_status mt_survey_trace(const mt_trace *trace, const mt_survey_listener *listener, mt_survey *survey) {
    *survey = (mt_survey){
        .ranges = mt_allocate(mt_definition_count(trace->reader, MT_STRING) + 1, sizeof(mt_range_use))};
    parameter_count latest[MT_MAX_DEVICES];
    for (size_t device = 0; device < MT_MAX_DEVICES; device++)
        latest[device] = (parameter_count){MT_UNKNOWN, MT_UNKNOWN};
    bool has_trained = false, has_counts = false, has_new_counts = true;

    mt_timeline_builder builder = {0};
    mt_replay *replay = mt_replay_begin(trace);
    replay->on_sample = note_sample;
    replay->on_host = listener && listener->on_host ? pass_on_host : NULL;
    replay->listener = &(pass){survey, listener};
    for (mt_event event; mt_replay_next(replay, &event);) {
        const mt_record *record = &event.record;
        mt_timeline_add(&builder, replay, &event);
        if (listener && listener->on_event)
            listener->on_event(listener->owner, &event);
        if (mt_is_change(&event) && !replay->is_in_gap)
            survey->devices[event.context->facts->device].changes++;
        if (event.meaning == MT_TENSOR_DIED)
            continue;
        if (event.meaning != MT_OTHER_EVENT && replay->is_in_gap) {
            note_refusal(use_device(survey, event.context->facts->device), replay, &event);
        } else if (event.meaning != MT_OTHER_EVENT) {
            note_request(survey, replay, &event, builder.began_mid_step && !builder.is_past_first_update);
            note_crest(survey, replay, &event, &builder);
        } else if (record->type == MT_CUDA_ALLOC) {
            note_cuda_allocation(survey, replay, &event);
        } else if (record->type == MT_FAILED_CALL) {
            note_failure(survey, &event);
        } else if (record->type == MT_RANGE_BEGIN && event.range.name) {
            note_range(survey, replay, event.range.name);
        } else if (record->type == MT_PARAMETERS) {
            latest[record->parameters.device] =
                (parameter_count){(int64_t)record->parameters.trainable, (int64_t)record->parameters.frozen};
            has_counts = has_new_counts = true;
        } else if (record->type == MT_MARK && record->mark.kind == MT_MARK_BACKWARD_END) {
            if (has_new_counts)
                settle_parameters(survey, latest);
            has_new_counts = false;
            has_trained = !trace->is_attached || has_counts;
        } else if (record->type == MT_MARK && record->mark.kind == MT_MARK_SHUTDOWN) {
            survey->has_shut_down = true;
        } else if (record->type == MT_MARK && record->mark.kind == MT_MARK_DETACHED) {
            survey->was_detached = true;
        } else if (record->type == MT_GAP_TOTALS) {
            note_gap_totals(survey, replay, &record->gap_totals);
        } else if (record->type == MT_GAP_END) {
            survey->is_abridged = true;
            survey->last_progress =
                record->gap_pace.calls || record->gap_pace.backwards ? event.number : survey->last_progress;
        } else if (record->type == MT_END) {
            survey->has_trailer = true;
            survey->exit_status = (uint8_t)record->end.status;
        }
    }
    if (!has_trained)
        settle_parameters(survey, latest);
    survey->events = replay->position;
    survey->timeline = mt_timeline_from(&builder, replay->position);
    return mt_replay_end(replay);
}

void mt_survey_free(mt_survey *survey) {
    mt_free_long(survey->timeline.spans.items);
    free(survey->ranges);
    for (mt_device_survey *device = survey->devices; device < survey->devices + MT_MAX_DEVICES; device++) {
        free(device->refusals.items);
        mt_free_long(device->crests.items);
        free(device->failures.items);
        free(device->ranges.items);
        mt_keys_free(&device->failure_index);
        mt_keys_free(&device->range_index);
    }
}

#include "report/findings/peak_window/peak_window.h"

#include "report/findings/peak_window/batch.h"
#include "report/findings/peak_window/graphs.h"
#include "report/findings/peak_window/models.h"
#include "report/findings/peak_window/update.h"
#include "report/query/modules.h"
#include "report/query/moments/breakdown.h"
#include "report/query/roles.h"
#include "report/query/symbols/sites.h"

/* So that sums of sizes cannot overflow, whatever was asked for. */
#define LARGEST_FIGURE (INT64_C(1) << 48)

static void note_birth(mt_peak_window *window, const mt_replay *replay, const mt_event *event) {
    const mt_context *facts = event->context->facts;
    if (facts->outermost_module && !(facts->flags & MT_CONTEXT_IN_BACKWARD) && window->calls.count > 0 &&
        !replay->is_in_gap)
        window->calls.items[window->calls.count - 1].last = event->number;
    window->has_mappings |= replay->mappings.oldest != NULL;
    window->has_pools |= replay->totals[window->device].pools_serve_tensors;
    window->has_direct_tensors |= event->block->is_direct;

    mt_site_statistics *statistics = &window->statistics[event->block->context];
    mt_ascent *ascent = &statistics->latest;
    int64_t elements = window->elements[event->block->shape];
    if (statistics->births++ == 0 || elements <= ascent->last_elements)
        *ascent = (mt_ascent){.first_born = event->number, .first_elements = elements};
    ascent->count++;
    ascent->last_born = event->number;
    ascent->last_elements = elements;
    if (elements > statistics->highest.last_elements)
        statistics->highest = *ascent;
}

static void note_mark(mt_peak_window *window, const mt_event *event) {
    uint64_t kind = event->record.mark.kind;
    if (kind == (window->device == MT_HOST_DEVICE ? MT_MARK_HOST_MODULE_CALL : MT_MARK_MODULE_CALL))
        *MT_APPEND_LONG(window->calls) = (mt_module_call){event->number, event->number};
    else if (kind == MT_MARK_LABELS)
        memset(window->walked_on_host, 0, sizeof window->walked_on_host);
    else if (kind == MT_MARK_BACKWARD_END)
        memcpy(window->on_host, window->walked_on_host, sizeof window->on_host);
}

static void on_event(void *owner, const mt_replay *replay, const mt_event *event) {
    mt_peak_window *window = owner;
    const mt_record *record = &event->record;
    const mt_span *last = window->timeline->spans.items + window->timeline->spans.count - 1;
    while (window->span < last && window->span->end <= replay->position)
        window->span++;
    if (event->meaning == MT_TENSOR_BORN && event->context->facts->device == window->device)
        note_birth(window, replay, event);
    else if (replay->is_in_gap) /* It has only parts of walks. */
        return;
    else if (record->type == MT_MARK)
        note_mark(window, event);
    else if (record->type == MT_LABEL && record->label.is_on_host && record->label.kind < MT_LABELS_END)
        window->walked_on_host[record->label.kind] += (int64_t)(record->label.size % LARGEST_FIGURE);
}

static void on_life(void *owner, mt_life *life) {
    mt_peak_window *window = owner;
    mt_site_statistics *statistics = &window->statistics[life->context];
    if (life->died != MT_NEVER && !window->span->is_left_out) {
        const mt_span *birth =
            life->born >= window->span->start ? window->span : mt_span_of(window->timeline, life->born);
        uint64_t steps = window->span->step - birth->step;
        if (life->died < window->end_at && steps > statistics->longest_life)
            statistics->longest_life = steps;
        statistics->is_consumed |= window->span->phase == MT_PHASE_BACKWARD;
        statistics->is_collected_late |= life->is_collected && steps > 0 && birth->step > 0;
    }
    if (mt_slot_from(&window->extents, life->since + 1) < mt_slot_from(&window->extents, life->until + 1))
        MT_APPEND(window->allocations)->life = *life;
}

static int64_t *count_elements(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_SHAPE);
    int64_t *elements = mt_allocate(count + 1, sizeof *elements);
    for (uint64_t id = 1; id <= count; id++) {
        const mt_shape *shape = mt_definition(reader, MT_SHAPE, id);
        double product = 1;
        for (uint64_t i = 0; i < shape->dimensions; i++)
            product *= (double)shape->size[i];
        elements[id] = product < (double)LARGEST_FIGURE ? (int64_t)product : 0;
    }
    return elements;
}

/* What trails the last step is counted in it, and may free everything. */
static uint64_t end_of_last_step(const mt_timeline *timeline) {
    const mt_span *span = timeline->spans.items + timeline->spans.count - 1;
    while (span > timeline->spans.items &&
           (span->step > timeline->steps || span->phase == MT_PHASE_OTHER || span->phase == MT_PHASE_DATA ||
            (span->phase == MT_PHASE_EVAL && timeline->source != MT_STEPS_BY_MODULE)))
        span--;
    return span->settled < timeline->end ? span->settled : timeline->end;
}

static const mt_refusal *last_refusal(const mt_peak_window *window) {
    const mt_device_survey *surveyed = &window->survey->devices[window->device];
    return &surveyed->refusals.items[surveyed->refusals.count - 1];
}

mt_life_listener mt_begin_peak_window(const mt_trace *trace, const mt_survey *survey, const mt_gpu *gpu,
                                      mt_peak_window *window) {
    *window = (mt_peak_window){
        .trace = trace,
        .survey = survey,
        .timeline = &survey->timeline,
        .device = gpu->device,
        .died_of_oom = mt_died_of_oom(gpu),
        .peak_at = survey->devices[gpu->device].peak,
        .end_at = end_of_last_step(&survey->timeline),
        .statistics =
            mt_allocate(mt_definition_count(trace->reader, MT_CONTEXT) + 1, sizeof(mt_site_statistics)),
        .span = survey->timeline.spans.items,
        .elements = count_elements(trace->reader),
    };
    if (window->died_of_oom)
        window->peak_at = window->end_at = last_refusal(window)->event + 1;
    window->extents = mt_choose_extents(survey, gpu->device, window->end_at);
    for (size_t i = 0; i < survey->timeline.spans.count; i++) {
        mt_shed_now_and_then(i);
        if (window->span[i].phase == MT_PHASE_BACKWARD)
            *MT_APPEND_LONG(window->backwards) = window->span[i].start;
    }
    return (mt_life_listener){window, .on_event = on_event, .on_life = on_life};
}

static void add_refused_request(mt_peak_window *window) {
    const mt_refusal *refusal = last_refusal(window);
    *MT_APPEND(window->allocations) =
        (mt_allocation){.life = {refusal->size < LARGEST_FIGURE ? refusal->size : LARGEST_FIGURE,
                                 refusal->event, MT_NEVER, refusal->event, refusal->event + 1,
                                 (uint32_t)refusal->context, (uint32_t)refusal->shape, .last_walk = MT_NEVER},
                        .is_refused = true};
}

static int by_birth(const void *a, const void *b) {
    return mt_compare(((const mt_allocation *)a)->life.born, ((const mt_allocation *)b)->life.born);
}

void mt_finish_peak_window(mt_peak_window *window, const mt_hindsight *hindsight) {
    if (window->died_of_oom)
        add_refused_request(window);
    if (window->backwards.count == 0)
        memcpy(window->on_host, window->walked_on_host, sizeof window->on_host);
    MT_SORT(window->allocations, by_birth);
    MT_EACH_ALLOCATION(allocation, window) {
        mt_assign_role(window->trace, window->timeline, hindsight, &allocation->life);
        allocation->bytes = (int64_t)allocation->life.size;
        allocation->shape = mt_shape_of(&allocation->life);
        allocation->elements = window->elements[allocation->shape];
        const mt_shape *shape = mt_definition(window->trace->reader, MT_SHAPE, allocation->shape);
        allocation->width = mt_bits_of(mt_string(window->trace->reader, shape->dtype)) / 8;
        allocation->module = mt_module_of(window->trace, &allocation->life);
        allocation->context = &window->trace->contexts[allocation->life.context];
        allocation->birth = mt_span_of(window->timeline, allocation->life.born);
    }
    mt_describe_models(window);
    mt_complete_update(window);
    mt_mark_what_follows_batch(window);
    mt_mark_unused_graphs(window);
    MT_EACH_ALLOCATION(allocation, window)
    window->peak += mt_is_at_peak(window, allocation) ? allocation->bytes : 0;
}

void mt_peak_window_free(mt_peak_window *window) {
    free(window->extents.list.items);
    free(window->allocations.items);
    mt_free_long(window->calls.items);
    mt_free_long(window->backwards.items);
    free(window->statistics);
    free(window->modules);
    free(window->elements);
}

/* Of items that begin with their event, in order. */
static size_t count_by(const void *items, size_t count, size_t size, uint64_t event) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) <= event)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

uint64_t mt_calls_by(const mt_peak_window *window, uint64_t event) {
    return count_by(window->calls.items, window->calls.count, sizeof(mt_module_call), event);
}

uint64_t mt_backward_after(const mt_peak_window *window, uint64_t event) {
    size_t next = count_by(window->backwards.items, window->backwards.count, sizeof(uint64_t), event);
    return next < window->backwards.count ? window->backwards.items[next] : MT_NEVER;
}

mt_site mt_site_of_allocation(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_site_of(window->trace->reader, allocation->context->facts);
}

mt_tensor_kind mt_kind_of_allocation(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_tensor_kind_of(window->trace->reader, allocation->shape, allocation->life.role);
}

bool mt_is_made_under(const mt_peak_window *window, const mt_allocation *allocation, const char *file,
                      const char *function) {
    const mt_reader *reader = window->trace->reader;
    for (uint64_t id = allocation->context->facts->python; id;) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (mt_starts_with(mt_string(reader, frame->function), function) &&
            strstr(mt_string(reader, frame->file), file))
            return true;
        id = frame->caller;
    }
    return false;
}

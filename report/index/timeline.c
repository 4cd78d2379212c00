/* Names the stretches and numbers the steps. */
#include "report/index/timeline.h"

typedef struct {
    mt_phase phase;
    bool reaches_backward; /* part of the forward pass of the next backward pass */
} verdict;

typedef struct {
    const mt_stretch *stretches;
    verdict *verdicts;
    size_t count;
    bool has_modules;
} judgement;

static bool is(const judgement *all, size_t i, mt_activity activity) {
    return i < all->count && all->stretches[i].activity == activity;
}

/* Where the forward pass of this backward pass begins. Calls without gradients belong to it (a teacher, a
 * reentrant checkpoint) unless they are an evaluation: one that ended before the loader gave this step's
 * batch, or of the very module being trained, in eval mode or on other data. */
static size_t start_of_forward(const judgement *all, size_t backward) {
    if (!all->has_modules)
        return backward > 1 && is(all, backward - 1, MT_BETWEEN) ? backward - 1 : backward;
    mt_keys trained = {0};
    size_t start = backward, evaluated = 0;
    bool upload_follows = false;
    for (size_t i = backward; i-- > 0 && (is(all, i, MT_BETWEEN) || is(all, i, MT_IN_MODULE));) {
        const mt_stretch *stretch = &all->stretches[i];
        if (stretch->activity == MT_BETWEEN) {
            if (stretch->has_loader && start < backward)
                break;
            upload_follows |= stretch->has_upload && start < backward;
            continue;
        }
        bool is_trained = mt_find_key(&trained, &stretch->module, sizeof stretch->module) != SIZE_MAX;
        if (!stretch->uses_gradients && is_trained && (stretch->is_eval_mode || upload_follows)) {
            evaluated = i;
            break;
        }
        if (stretch->uses_gradients || !stretch->is_eval_mode)
            mt_key_number(&trained, &stretch->module, sizeof stretch->module);
        start = i;
    }
    mt_keys_free(&trained);

    /* The evaluation's own loss module follows it directly. */
    if (evaluated && start == evaluated + 1 && !all->stretches[start].uses_gradients &&
        all->stretches[start].module != all->stretches[evaluated].module)
        do
            start++;
        while (is(all, start, MT_BETWEEN));
    return start;
}

/* For a call that no backward pass followed. A reentrant checkpoint turns gradients off. */
static bool is_training_call(const mt_stretch *call) {
    return call->uses_gradients || (call->is_checkpointed && !call->is_eval_mode);
}

static mt_phase phase_of(const judgement *all, size_t i) {
    if (all->verdicts[i].reaches_backward)
        return MT_PHASE_FORWARD;
    switch (all->stretches[i].activity) {
    case MT_IN_BACKWARD:
        return MT_PHASE_BACKWARD;
    case MT_IN_OPTIMIZER:
        return MT_PHASE_OPTIMIZER;
    case MT_IN_MODULE:
        return is_training_call(&all->stretches[i]) ? MT_PHASE_FORWARD : MT_PHASE_EVAL;
    case MT_BETWEEN:
        if (i == 0)
            return MT_PHASE_SETUP;
        /* The loss of a forward pass that was cut short. */
        if (all->verdicts[i - 1].phase == MT_PHASE_FORWARD && !all->stretches[i].has_loader &&
            !is(all, i + 1, MT_IN_MODULE))
            return MT_PHASE_FORWARD;
        return MT_PHASE_OTHER;
    default:
        return MT_PHASE_OTHER;
    }
}

static mt_step_source choose_step_source(const judgement *all) {
    mt_step_source source = MT_NO_STEPS;
    for (size_t i = 0; i < all->count; i++) {
        const mt_stretch *stretch = &all->stretches[i];
        mt_shed_now_and_then(i);
        if (stretch->ends_update || stretch->updates || is(all, i, MT_IN_OPTIMIZER))
            return MT_STEPS_BY_OPTIMIZER;
        if (is(all, i, MT_IN_BACKWARD) || stretch->backwards)
            source = MT_STEPS_BY_BACKWARD;
        else if ((is(all, i, MT_IN_MODULE) || stretch->calls) && source == MT_NO_STEPS)
            source = MT_STEPS_BY_MODULE;
    }
    return source;
}

/* How many more steps a gap reaches into, after the one that it begins in. */
static uint64_t further_steps(const mt_stretch *gap, mt_step_source source) {
    if (source == MT_STEPS_BY_OPTIMIZER)
        return gap->updates - (gap->updates && gap->is_after_update);
    if (source == MT_STEPS_BY_BACKWARD)
        return gap->backwards - (gap->backwards && gap->is_after_backward);
    return gap->calls ? gap->calls - 1 : 0;
}

static bool ends_step(const judgement *all, size_t i, mt_step_source source, bool has_backward) {
    const mt_stretch *stretch = &all->stretches[i];
    size_t next = i + 1;
    while (is(all, next, MT_BETWEEN) && all->verdicts[next].phase != MT_PHASE_FORWARD)
        next++;
    if (source == MT_STEPS_BY_OPTIMIZER) /* Several optimizers may share one backward pass. */
        return (stretch->ends_update || (stretch->updates && stretch->is_after_update)) &&
               !(has_backward && is(all, next, MT_IN_OPTIMIZER));
    if (source == MT_STEPS_BY_BACKWARD)
        return (is(all, i, MT_IN_BACKWARD) && !stretch->is_cut && i + 1 < all->count) ||
               (stretch->backwards && stretch->is_after_backward);
    bool is_call = stretch->calls || all->verdicts[i].phase == MT_PHASE_FORWARD ||
                   all->verdicts[i].phase == MT_PHASE_EVAL;
    return is_call && !is(all, next, MT_BETWEEN) &&
           (!is(all, next, MT_IN_MODULE) || all->stretches[next].begins_call);
}

static void add_span(mt_timeline *timeline, mt_span span) {
    mt_span *last = timeline->spans.count ? &timeline->spans.items[timeline->spans.count - 1] : NULL;
    bool continues = last && last->phase == span.phase && last->step == span.step &&
                     span.phase != MT_PHASE_BACKWARD && last->is_left_out == span.is_left_out;
    if (continues) {
        last->end = span.end;
        if (span.settled > span.start) {
            last->settled = span.settled;
            last->ends_in_oom = span.ends_in_oom;
        }
    } else if (span.end > span.start || !last) {
        *MT_APPEND_LONG(timeline->spans) = span;
    }
}

static void add_spans(mt_timeline *timeline, const judgement *all, size_t i, uint64_t end, uint64_t step) {
    const mt_stretch *stretch = &all->stretches[i];
    const verdict *named = &all->verdicts[i];
    mt_span span = {stretch->start,
                    end,
                    end,
                    stretch->last_recompute,
                    step,
                    named->phase,
                    stretch->ends_in_oom,
                    .is_left_out = stretch->activity == MT_LEFT_OUT,
                    .microseconds = stretch->microseconds};
    if (stretch->activity == MT_AFTER_SHUTDOWN) {
        span.settled = span.start; /* So that it does not hide an OOM that ended the span before it. */
    } else if (named->phase == MT_PHASE_FORWARD || named->phase == MT_PHASE_EVAL) {
        if (!named->reaches_backward)
            span.settled = stretch->last_request ? stretch->last_request : stretch->start;
    } else if (stretch->data_start != MT_NEVER) {
        add_span(timeline, (mt_span){span.start, stretch->data_start, stretch->data_start, .step = step,
                                     .phase = span.phase, .microseconds = span.microseconds});
        span.start = stretch->data_start;
        span.phase = MT_PHASE_DATA;
        span.step += i == 0;
    }
    add_span(timeline, span);
}

mt_timeline mt_timeline_from(mt_timeline_builder *builder, uint64_t events) {
    if (builder->stretches.count == 0)
        MT_APPEND_LONG(builder->stretches)->data_start = MT_NEVER;
    MT_LIST(verdict) verdicts = {0};
    while (verdicts.count < builder->stretches.count)
        MT_APPEND_LONG(verdicts)->phase = MT_PHASE_OTHER;
    judgement all = {builder->stretches.items, verdicts.items, verdicts.count, builder->has_modules};
    mt_timeline timeline = {.source = choose_step_source(&all), .end = events};

    size_t last_work = 0;
    for (size_t i = 0; i < all.count; i++) {
        mt_shed_now_and_then(i);
        if (is(&all, i, MT_IN_BACKWARD))
            for (size_t forward = start_of_forward(&all, i); forward < i; forward++)
                all.verdicts[forward].reaches_backward = true;
        if (is(&all, i, MT_AFTER_SHUTDOWN))
            timeline.end = all.stretches[i].start;
        else if (!is(&all, i, MT_BETWEEN))
            last_work = i;
    }
    for (size_t i = 0; i < all.count; i++) {
        mt_shed_now_and_then(i);
        all.verdicts[i].phase = phase_of(&all, i);
    }

    /* What trails the last step stays in it, since no other has begun. One that an attach came into is 0. */
    uint64_t step = 0;
    bool is_over = !builder->began_mid_step;
    for (size_t i = 0; i < all.count; i++) {
        if (is_over && i > 0 && i <= last_work) {
            step++;
            is_over = false;
        }
        mt_shed_now_and_then(i);
        uint64_t further = further_steps(&all.stretches[i], timeline.source);
        step += further;
        timeline.steps = further ? step - 1 : timeline.steps;
        add_spans(&timeline, &all, i, i + 1 < all.count ? all.stretches[i + 1].start : events, step);
        if (!is_over && ends_step(&all, i, timeline.source, builder->has_backward)) {
            is_over = true;
            timeline.steps = i >= last_work && all.stretches[i].ends_in_oom && step > 0 ? step - 1 : step;
        }
    }
    mt_free_long(all.verdicts);
    mt_free_long(builder->stretches.items);
    return timeline;
}

mt_phase mt_likely_phase(const mt_context_traits *context) {
    const mt_context *facts = context->facts;
    if (facts->flags & MT_CONTEXT_IN_BACKWARD)
        return MT_PHASE_BACKWARD;
    if (!facts->outermost_module)
        return MT_PHASE_OTHER;
    return facts->flags & MT_CONTEXT_GRAD_ENABLED || context->is_checkpointed ? MT_PHASE_FORWARD
                                                                              : MT_PHASE_EVAL;
}

const mt_span *mt_span_of(const mt_timeline *timeline, uint64_t event_number) {
    size_t low = 0, high = timeline->spans.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (timeline->spans.items[middle].end <= event_number)
            low = middle + 1;
        else
            high = middle;
    }
    return &timeline->spans.items[low];
}

mt_step_ranges mt_kept_steps(const mt_timeline *timeline) {
    mt_step_ranges kept = {0};
    for (size_t i = 0; i < timeline->spans.count; i++) {
        mt_shed_now_and_then(i);
        const mt_span *span = &timeline->spans.items[i];
        /* A gap begins with a step's work, and so after its batch has come. */
        if (span->phase == MT_PHASE_OTHER || span->phase == MT_PHASE_DATA)
            continue;
        if (kept.count == 0 || span->step > kept.items[kept.count - 1].last + 1)
            MT_APPEND(kept)->first = span->step;
        kept.items[kept.count - 1].last = span->step;
    }
    return kept;
}

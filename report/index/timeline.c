#include "report/index/index.h"

typedef struct {
    mt_index *index;
    mt_timeline *timeline;
    bool skips_host;
    const mt_stretch *stretches;
    size_t count;
    size_t calls_end, forward_from; /* of the calls that are being named: what follows them, and see below */
} namer;

static bool is(const namer *all, size_t i, mt_activity activity) {
    return i < all->count && all->stretches[i].activity == activity;
}

static bool is_call_or_between(const namer *all, size_t i) {
    return is(all, i, MT_BETWEEN) || is(all, i, MT_IN_MODULE);
}

/* Where the forward pass of this backward pass begins. Calls without gradients belong to it (a teacher, a
 * reentrant checkpoint) unless they are an evaluation: one that ended before the loader gave this step's
 * batch, or one of the very module being trained, in eval mode or on other data. */
static size_t start_of_forward(const namer *all, size_t backward, bool may_evaluate) {
    if (!all->index->stretches.has_modules)
        return backward > 1 && is(all, backward - 1, MT_BETWEEN) ? backward - 1 : backward;
    mt_keys trained = {0};
    size_t start = backward, evaluated = 0;
    bool upload_follows = false;
    for (size_t i = backward; i-- > 0 && is_call_or_between(all, i);) {
        const mt_stretch *stretch = &all->stretches[i];
        if (stretch->activity == MT_BETWEEN) {
            if (stretch->has_loader && start < backward)
                break;
            upload_follows |= stretch->has_upload && start < backward;
            continue;
        }
        if (!stretch->uses_gradients && (stretch->is_eval_mode || upload_follows) &&
            mt_find_key(&trained, &stretch->module, sizeof stretch->module) != SIZE_MAX) {
            evaluated = i;
            break;
        }
        if (may_evaluate && (stretch->uses_gradients || !stretch->is_eval_mode))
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

/* Whether it is part of the forward pass of the next backward pass. Ask for each stretch in turn. */
static bool reaches_backward(namer *all, size_t i) {
    if (i >= all->calls_end) {
        bool may_evaluate = false;
        for (all->calls_end = i; is_call_or_between(all, all->calls_end); all->calls_end++) {
            mt_note_use(&all->index->tables, sizeof(mt_stretch));
            may_evaluate |=
                is(all, all->calls_end, MT_IN_MODULE) && !all->stretches[all->calls_end].uses_gradients;
        }
        bool has_backward = all->calls_end > i && is(all, all->calls_end, MT_IN_BACKWARD);
        all->forward_from =
            has_backward ? start_of_forward(all, all->calls_end, may_evaluate) : all->calls_end;
    }
    return i >= all->forward_from && i < all->calls_end;
}

/* After a forward pass that no backward pass followed: whether this is its loss. */
static bool goes_on_with_forward(const namer *all, size_t i) {
    return is(all, i, MT_BETWEEN) && !all->stretches[i].has_loader && !is(all, i + 1, MT_IN_MODULE);
}

/* A block of Python's that begins no step is all setup, as such a script is. */
static bool is_setup(const namer *all, size_t i) {
    return i == 0 || (all->index->trace.kind.is_of_block && all->timeline->source == MT_NO_STEPS);
}

/* For one that reaches no backward pass. */
static mt_phase phase_of(const namer *all, size_t i, mt_phase before) {
    const mt_stretch *stretch = &all->stretches[i];
    switch (stretch->activity) {
    case MT_IN_BACKWARD:
        return MT_PHASE_BACKWARD;
    case MT_IN_OPTIMIZER:
        return MT_PHASE_OPTIMIZER;
    case MT_IN_MODULE: /* A reentrant checkpoint turns gradients off. */
        return stretch->uses_gradients || (stretch->is_checkpointed && !stretch->is_eval_mode)
                   ? MT_PHASE_FORWARD
                   : MT_PHASE_EVAL;
    default:
        return is_setup(all, i)                                             ? MT_PHASE_SETUP
               : before == MT_PHASE_FORWARD && goes_on_with_forward(all, i) ? MT_PHASE_FORWARD
                                                                            : MT_PHASE_OTHER;
    }
}

/* Work that has only begun counts too. The stretch that naming resumes at shows any source but an optimizer.
 */
static mt_step_source choose_step_source(const namer *all) {
    mt_step_source source = MT_NO_STEPS;
    size_t first = all->timeline->source == MT_STEPS_BY_OPTIMIZER ? 0 : all->timeline->resume.stretch;
    for (size_t i = first; i < all->count; i++) {
        const mt_stretch *stretch = &all->stretches[i];
        mt_note_use(&all->index->tables, sizeof *stretch);
        if (stretch->updates || stretch->activity == MT_IN_OPTIMIZER)
            return MT_STEPS_BY_OPTIMIZER;
        if (stretch->backwards || stretch->activity == MT_IN_BACKWARD)
            source = MT_STEPS_BY_BACKWARD;
        else if ((stretch->calls || stretch->activity == MT_IN_MODULE) && source == MT_NO_STEPS)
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

static bool ends_step(const namer *all, size_t i, mt_phase phase) {
    const mt_stretch *stretch = &all->stretches[i];
    size_t next = i + 1;
    while (is(all, next, MT_BETWEEN))
        next++;
    if (all->timeline->source == MT_STEPS_BY_OPTIMIZER)
        return stretch->updates && stretch->is_after_update &&
               !(is(all, next, MT_IN_OPTIMIZER) && all->stretches[next].joins_update);
    if (all->timeline->source == MT_STEPS_BY_BACKWARD)
        return stretch->backwards && stretch->is_after_backward;
    return (stretch->calls || phase == MT_PHASE_FORWARD || phase == MT_PHASE_EVAL) &&
           !(phase == MT_PHASE_FORWARD && goes_on_with_forward(all, i + 1)) &&
           (!is(all, next, MT_IN_MODULE) || all->stretches[next].calls);
}

static void add_span(const namer *all, mt_span span) {
    mt_timeline *timeline = all->timeline;
    mt_span *last = timeline->spans.count ? MT_LAST(timeline->spans) : NULL;
    bool continues = last && last->phase == span.phase && last->step == span.step &&
                     span.phase != MT_PHASE_BACKWARD && last->is_left_out == span.is_left_out;
    if (continues) {
        last->end = span.end;
        if (span.settled > span.start) {
            last->settled = span.settled;
            last->ends_in_oom = span.ends_in_oom;
        }
    } else if (span.end > span.start || !last) {
        *MT_ADD_ROW(timeline->tables, timeline->spans) = span;
        if (span.phase == MT_PHASE_BACKWARD)
            MT_ADD_ROW(timeline->tables, timeline->backwards)->start = span.start;
        if (span.step > 0)
            timeline->end_of_setup = mt_smaller(timeline->end_of_setup, span.start);
    }
}

static uint64_t own_position(const namer *all, uint64_t position) {
    return all->skips_host ? mt_before_host_run(all->index, position) : position;
}

/* The span has its extent, step and phase. A batch is a span of its own. */
static void add_spans(const namer *all, size_t i, mt_span span, bool has_backward) {
    const mt_stretch *stretch = &all->stretches[i];
    span.settled = span.end;
    span.microseconds = stretch->microseconds;
    span.ends_in_oom = stretch->ends_in_oom;
    span.is_left_out = stretch->activity == MT_LEFT_OUT;
    if (stretch->activity == MT_AFTER_SHUTDOWN) {
        span.settled = span.start; /* So that it does not hide an OOM that ended the span before it. */
        all->timeline->end = span.start;
    } else if (span.phase == MT_PHASE_FORWARD || span.phase == MT_PHASE_EVAL) {
        if (!has_backward)
            span.settled = stretch->last_request ? stretch->last_request : span.start;
    } else if (stretch->data_start != MT_NEVER) {
        uint64_t data_start = own_position(all, stretch->data_start);
        add_span(all, (mt_span){span.start, data_start, data_start, span.step, span.microseconds,
                                .phase = span.phase});
        span.start = data_start;
        span.phase = MT_PHASE_DATA;
        span.step += i == 0;
    }
    add_span(all, span);
}

/* No rule looks past a backward pass, or in a job with none past a call. The last stretches may yet change.
 */
static bool can_resume_at(const namer *all, size_t i) {
    enum { UNSETTLED = 4 };
    return i > 0 && i + UNSETTLED < all->count &&
           is(all, i, all->timeline->source == MT_STEPS_BY_MODULE ? MT_IN_MODULE : MT_IN_BACKWARD);
}

static void note_naming_point(const namer *all, size_t i, const mt_span *named, bool is_over) {
    mt_timeline *timeline = all->timeline;
    const mt_stretches *stretches = &all->index->stretches;
    timeline->resume = (mt_naming_point){i,
                                         timeline->spans.count,
                                         timeline->backwards.count,
                                         *named,
                                         *MT_LAST(timeline->spans),
                                         timeline->steps,
                                         timeline->end_of_setup,
                                         is_over,
                                         stretches->has_modules,
                                         stretches->began_mid_step};
}

static void go_back_to_naming_point(const namer *all) {
    mt_timeline *timeline = all->timeline;
    const mt_stretches *stretches = &all->index->stretches;
    mt_naming_point *point = &timeline->resume;
    mt_step_source source = choose_step_source(all);
    if (!point->stretch || source != timeline->source || point->has_modules != stretches->has_modules ||
        point->began_mid_step != stretches->began_mid_step)
        *point = (mt_naming_point){.end_of_setup = MT_NEVER, .is_over = !stretches->began_mid_step};
    timeline->source = source;
    timeline->spans.count = point->spans;
    timeline->backwards.count = point->backwards;
    timeline->steps = point->steps;
    timeline->end_of_setup = point->end_of_setup;
    if (point->spans > 0)
        *MT_LAST(timeline->spans) = point->last;
}

static void name_stretches(namer *all) {
    mt_timeline *timeline = all->timeline;
    size_t last_work = all->count - 1;
    while (last_work > 0 && (is(all, last_work, MT_BETWEEN) || is(all, last_work, MT_AFTER_SHUTDOWN)))
        last_work--;

    /* What trails the last step stays in it, since no other has begun. The step that an attach came into is
     * 0. */
    mt_span span = timeline->resume.named;
    bool is_over = timeline->resume.is_over;
    for (size_t i = timeline->resume.stretch; i < all->count; i++) {
        const mt_stretch *stretch = &all->stretches[i];
        mt_note_use(timeline->tables, sizeof *stretch);
        if (can_resume_at(all, i))
            note_naming_point(all, i, &span, is_over);
        if (is_over && i > 0 && i <= last_work) {
            span.step++;
            is_over = false;
        }
        uint64_t further = further_steps(stretch, timeline->source);
        span.step += further;
        timeline->steps = further ? span.step - 1 : timeline->steps;
        bool has_backward = reaches_backward(all, i);
        span.phase = has_backward ? MT_PHASE_FORWARD : phase_of(all, i, span.phase);
        span.start = span.end;
        span.end = own_position(all, i + 1 < all->count ? stretch[1].start : all->index->rows.events);
        timeline->end = span.end;
        add_spans(all, i, span, has_backward);
        if (!is_over && ends_step(all, i, span.phase)) {
            is_over = true;
            timeline->steps = span.step - (i >= last_work && stretch->ends_in_oom && span.step > 0);
        }
    }
}

const mt_timeline *mt_timeline_of(mt_index *index, unsigned device) {
    bool skips_host = device != MT_HOST_DEVICE && index->host_runs.count > 0;
    mt_timeline *timeline = &index->timelines[skips_host];
    if (timeline->is_current)
        return timeline;
    namer all = {index, timeline, skips_host, index->stretches.list.items,
                 .count = index->stretches.list.count};
    timeline->tables = &index->tables;
    timeline->is_current = true;
    go_back_to_naming_point(&all);
    name_stretches(&all);
    return timeline;
}

const mt_timeline *mt_main_timeline(mt_index *index) {
    return mt_timeline_of(index, index->trace.kind.runs_on_cpu ? MT_HOST_DEVICE : 0);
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

const mt_span *mt_span_of(const mt_timeline *timeline, uint64_t event) {
    enum { BYTES_TOUCHED = 1 << 12 }; /* by a search that is not near the last one */
    mt_note_use(timeline->tables, BYTES_TOUCHED);
    size_t ended = MT_COUNT_BELOW(timeline->spans, end, mt_smaller(event, MT_NEVER - 1) + 1);
    return &timeline->spans.items[mt_smaller(ended, timeline->spans.count - 1)];
}

mt_step_ranges mt_kept_steps(const mt_timeline *timeline) {
    mt_step_ranges kept = {0};
    MT_EACH_SPAN(span, timeline) {
        /* A gap begins with a step's work, and so after its batch has come. */
        if (span->phase == MT_PHASE_OTHER || span->phase == MT_PHASE_DATA)
            continue;
        if (kept.count == 0 || span->step > MT_LAST(kept)->last + 1)
            MT_APPEND(kept)->first = span->step;
        MT_LAST(kept)->last = span->step;
    }
    return kept;
}

#include "report/query/roles.h"

/* A batch may be fetched a step ahead, and is often dropped only when the next replaces it. */
enum { LONGEST_BATCH_LIFE = 2 };

typedef struct {
    const mt_life *life;
    const mt_context_traits *context;
    const mt_span *birth, *death; /* death is NULL if it outlived the script */
    const mt_span *last;
    const mt_hindsight *hindsight;
} evidence;

static bool outlived_phase(const evidence *of) {
    return of->life->died >= of->birth->settled;
}

/* An OOM or a kill stopped the phase before it could free its scratch. */
static bool was_cut_short(const evidence *of) {
    return of->birth->ends_in_oom || (!of->death && of->birth == of->last);
}

/* A walk that ran once its phase was over would have labelled it, if it were anything. */
static bool escaped_labelling(const evidence *of) {
    return !of->life->label.kind && outlived_phase(of) && of->life->last_walk <= of->birth->end;
}

static bool is_unlabelled_gradient(const evidence *of) {
    return of->birth->phase == MT_PHASE_BACKWARD && escaped_labelling(of) && !was_cut_short(of) &&
           !of->context->recomputes && !of->context->is_workspace && !of->context->is_communication;
}

static bool is_communication(const evidence *of) {
    return of->context->is_communication;
}

static bool is_workspace(const evidence *of) {
    return of->context->is_workspace;
}

static bool is_input(const evidence *of) {
    const mt_context *facts = of->context->facts;
    if (facts->module || facts->flags & MT_CONTEXT_IN_BACKWARD)
        return false;
    if (of->life->host.creator && of->birth->step > 0) /* It came from a worker. */
        return true;
    bool is_argument = of->life->label.kind == MT_LABEL_MODULE_ARGUMENT;
    bool is_short_lived = (of->death ? of->death : of->last)->step <= of->birth->step + LONGEST_BATCH_LIFE;
    switch (of->birth->phase) {
    case MT_PHASE_SETUP: /* The first batch, made by the same line as the later ones. */
        return is_argument || (outlived_phase(of) && mt_find_key(&of->hindsight->batch_stacks, &facts->python,
                                                                 sizeof facts->python) != SIZE_MAX);
    case MT_PHASE_DATA:
        return is_argument || of->life->is_uploaded || (outlived_phase(of) && is_short_lived);
    case MT_PHASE_FORWARD:
    case MT_PHASE_EVAL:
        return of->life->is_uploaded;
    default:
        return false;
    }
}

static bool is_activation(const evidence *of) {
    if (of->context->recomputes)
        return of->life->outlived_recompute;
    if (of->birth->phase == MT_PHASE_FORWARD)
        return outlived_phase(of);
    /* The first forward pass of a model with no modules passes for setup, but backward frees what it saved.
     */
    return of->death == of->birth + 1 && of->death->phase == MT_PHASE_BACKWARD;
}

static bool is_temporary(const evidence *of) {
    if (of->death && of->death->step == of->birth->step)
        return true;
    mt_phase phase = of->birth->phase;
    if (phase == MT_PHASE_OTHER)
        return of->birth->ends_in_oom;
    return was_cut_short(of) &&
           (phase == MT_PHASE_BACKWARD || phase == MT_PHASE_OPTIMIZER || phase == MT_PHASE_EVAL);
}

/* For tensors with no label. The first role whose test fits wins. */
static bool (*const tests[MT_ROLES])(const evidence *of) = {
    [MT_GRADIENTS] = is_unlabelled_gradient, [MT_COMMUNICATION] = is_communication,
    [MT_WORKSPACE] = is_workspace,           [MT_INPUTS] = is_input,
    [MT_ACTIVATIONS] = is_activation,        [MT_TEMPORARIES] = is_temporary,
};

static mt_role role_of(const evidence *of) {
    mt_label_kind kind = of->life->label.kind;
    if (kind && kind != MT_LABEL_MODULE_ARGUMENT)
        return mt_role_of_label[kind];
    if (of->context->is_older)
        return kind ? MT_INPUTS : MT_OTHER;
    for (mt_role role = 0; role < MT_ROLES; role++)
        if (tests[role] && tests[role](of))
            return role;
    return MT_OTHER;
}

/* Steps repeat, so the nth such block of this step is what the nth was in a step that was labelled. */
static void follow_precedent(const mt_hindsight *hindsight, mt_life *life) {
    uint64_t origin = mt_origin(life->context, life->shape);
    size_t row = mt_find_key(&hindsight->precedent_index, &origin, sizeof origin);
    if (row == SIZE_MAX)
        return;
    const mt_precedents *precedents = &hindsight->precedents.items[row];
    life->label = precedents->blocks.items[life->place % precedents->blocks.count].label;
}

void mt_assign_role(const mt_trace *trace, const mt_timeline *timeline, const mt_hindsight *hindsight,
                    mt_life *life) {
    evidence of = {
        .life = life,
        .context = &trace->contexts[life->context],
        .birth = mt_span_of(timeline, life->born),
        .death = life->died == MT_NEVER ? NULL : mt_span_of(timeline, life->died),
        .last = &timeline->spans.items[timeline->spans.count - 1],
        .hindsight = hindsight,
    };
    mt_span usual;
    if (of.birth->is_left_out) { /* Steps repeat, so its line's phase is known from those that were kept. */
        uint8_t known = hindsight->phases[life->context];
        usual = *of.birth;
        usual.phase = known ? (mt_phase)(known - 1) : mt_likely_phase(of.context);
        of.birth = &usual;
    }
    if (escaped_labelling(&of))
        follow_precedent(hindsight, life);
    life->role = trace->uses_allocator ? role_of(&of) : MT_OTHER;
}

#include "report/query/roles.h"

#include "report/query/kv_caches.h"
#include "report/query/label_inference.h"
#include "report/query/statistics.h"

/* A batch may be fetched a step ahead, and is often dropped only when the next replaces it. */
enum { LONGEST_BATCH_LIFE = 2 };

typedef struct {
    const mt_query *query;
    const mt_row *row;
    const mt_allocation *allocation;
    const mt_context_traits *context;
    const mt_span *birth, *death; /* death is NULL if it outlived the script */
    const mt_span *last;
    mt_label_kind label;
    bool escaped_labelling;
} evidence;

static bool outlived_phase(const evidence *of) {
    return of->allocation->died >= of->birth->settled;
}

/* An OOM or a kill stopped the phase before it could free its scratch. */
static bool was_cut_short(const evidence *of) {
    return of->birth->ends_in_oom || (!of->death && of->birth == of->last);
}

/* A walk that ran once its phase was over would have labelled it, if it were anything. */
static bool escaped_labelling(const evidence *of) {
    const mt_labels *labels = &of->query->index->labels;
    if (of->label || of->allocation->is_oom || !outlived_phase(of))
        return false;
    if (labels->walks.count == 0 || MT_LAST(labels->walks)->position <= of->birth->end)
        return true;
    size_t earlier = MT_COUNT_BELOW(labels->walks, position, of->birth->end + 1);
    return labels->walks.items[earlier].position > of->allocation->until;
}

static bool is_unlabelled_gradient(const evidence *of) {
    return of->birth->phase == MT_PHASE_BACKWARD && of->escaped_labelling && !was_cut_short(of) &&
           !of->context->recomputes && !of->context->is_workspace && !of->context->is_communication;
}

static bool is_communication(const evidence *of) {
    return of->context->is_communication;
}

static bool is_workspace(const evidence *of) {
    return of->context->is_workspace;
}

static bool is_kv_cache(const evidence *of) {
    return mt_is_kv_cache(of->query->statistics->kv_caches, of->query, of->row, of->allocation);
}

/* A snapshot shows no uploads, so a line's batches are told from what it piles up only by being freed. */
static bool may_be_piling_up(const evidence *of) {
    const mt_site_statistics *site = &of->query->statistics->sites[of->context->id];
    return of->query->trace->kind.is_snapshot && !site->has_died &&
           (site->first_born < of->allocation->born || of->birth->step < of->last->step);
}

static bool is_input(const evidence *of) {
    const mt_context *facts = of->context->facts;
    if (facts->module || facts->flags & MT_CONTEXT_IN_BACKWARD || may_be_piling_up(of))
        return false;
    if (mt_note_of(&of->query->index->labels, of->row->note)->creator &&
        of->birth->step > 0) /* It came from a worker. */
        return true;
    bool is_argument = of->label == MT_LABEL_MODULE_ARGUMENT;
    bool is_short_lived = (of->death ? of->death : of->last)->step <= of->birth->step + LONGEST_BATCH_LIFE;
    switch (of->birth->phase) {
    case MT_PHASE_SETUP: /* The first batch, made by the same line as the later ones. */
        return is_argument || (outlived_phase(of) && of->query->statistics->batch_stacks[facts->python]);
    case MT_PHASE_DATA:
        return is_argument || of->row->is_uploaded || (outlived_phase(of) && is_short_lived);
    case MT_PHASE_FORWARD:
    case MT_PHASE_EVAL:
        return of->row->is_uploaded;
    default:
        return false;
    }
}

/* A snapshot does not show whether gradients were on, so what follows a module's call need not be its loss.
 */
static bool may_follow_evaluation(const evidence *of) {
    return of->query->trace->kind.is_snapshot && !of->context->facts->outermost_module &&
           !of->query->statistics->sites[of->context->id].is_consumed &&
           (of->birth == of->last || of->birth->is_left_out || of->birth[1].phase != MT_PHASE_BACKWARD);
}

static bool is_activation(const evidence *of) {
    if (of->context->recomputes)
        return !of->row->died_in_recomputation;
    if (of->birth->phase == MT_PHASE_FORWARD)
        return outlived_phase(of) && !may_follow_evaluation(of);
    if (of->query->trace->kind.is_snapshot && of->birth->phase == MT_PHASE_SETUP &&
        of->context->facts->outermost_module)
        return true; /* A forward pass made it, before the history began. */
    /* The first forward pass of a model with no modules passes for setup, but backward frees what it saved.
     */
    return of->death == of->birth + 1 && of->death->phase == MT_PHASE_BACKWARD;
}

static bool is_temporary(const evidence *of) {
    if (mt_lacks_passes(of->query))
        return false;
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
    [MT_GRADIENTS] = is_unlabelled_gradient,
    [MT_COMMUNICATION] = is_communication,
    [MT_WORKSPACE] = is_workspace,
    [MT_KV_CACHE] = is_kv_cache,
    [MT_INPUTS] = is_input,
    [MT_ACTIVATIONS] = is_activation,
    [MT_TEMPORARIES] = is_temporary,
};

static mt_role role_of(const evidence *of) {
    mt_label_kind kind = of->label;
    if (kind && kind != MT_LABEL_MODULE_ARGUMENT)
        return mt_role_of_label[kind];
    if (of->context->is_older)
        return kind ? MT_INPUTS : MT_OTHER;
    for (mt_role role = 0; role < MT_ROLES; role++)
        if (tests[role] && tests[role](of))
            return role;
    return MT_OTHER;
}

mt_role mt_role_of(mt_query *query, const mt_row *row, const mt_allocation *allocation, mt_label *label) {
    const mt_timeline *timeline = query->timeline;
    evidence of = {query,
                   row,
                   allocation,
                   allocation->context,
                   allocation->birth,
                   allocation->died == MT_NEVER ? NULL
                                                : mt_span_from(timeline, allocation->birth, allocation->died),
                   MT_LAST(timeline->spans),
                   .label = label->kind};
    mt_span usual;
    if (of.birth->is_left_out) { /* Steps repeat, so its line's phase is known from those that were kept. */
        uint8_t known = query->statistics->sites[row->context].phase_plus_one;
        usual = *of.birth;
        usual.phase = known ? (mt_phase)(known - 1) : mt_likely_phase(of.context);
        of.birth = &usual;
    }
    of.escaped_labelling = escaped_labelling(&of);
    if (of.escaped_labelling) {
        *label = mt_infer_label(query, row, allocation->born, allocation->birth);
        of.label = label->kind;
    }
    return mt_has_allocator(query->trace, query->device) ? role_of(&of) : MT_OTHER;
}

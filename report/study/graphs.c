#include "report/study/graphs.h"

#include "report/replay/run.h"

/* With no graph at all, a call still ends with its output and the operands of that. */
enum { FEWEST_IN_GRAPH = 4 };

/* retain_graph keeps a graph that was used until the next step's loss replaces it. */
enum { LONGEST_RETENTION = 1 };

static bool runs_with_gradients(const mt_context *facts) {
    return facts->outermost_module &&
           (facts->flags & (MT_CONTEXT_GRAD_ENABLED | MT_CONTEXT_IN_BACKWARD)) == MT_CONTEXT_GRAD_ENABLED;
}

/* By outermost module. */
static bool *find_those_with_graphs(const mt_study *study) {
    bool *has_graph =
        mt_allocate(mt_definition_count(study->trace->reader, MT_MODULE) + 1, sizeof *has_graph);
    for (uint64_t id = 1; id <= mt_definition_count(study->trace->reader, MT_CONTEXT); id++) {
        const mt_context *facts = study->trace->contexts[id].facts;
        has_graph[facts->outermost_module] |=
            runs_with_gradients(facts) && study->modules[facts->module].is_trainable;
    }
    return has_graph;
}

static bool is_in_graph(const mt_piece *piece, const mt_call *call) {
    mt_role role = piece->life.role;
    return runs_with_gradients(piece->context->facts) && piece->life.until > call->last &&
           !piece->context->is_checkpointed &&
           (role == MT_ACTIVATIONS || role == MT_TEMPORARIES || role == MT_OTHER);
}

/* Its backward pass might yet have come. */
static bool was_cut_short(const mt_study *study, const mt_life *life) {
    const mt_device_survey *surveyed = &study->survey->devices[study->device];
    for (size_t i = 0; i < surveyed->refusals.count; i++)
        if (mt_is_live_at(life, surveyed->refusals.items[i].event + 1))
            return true;
    return life->died == MT_NEVER && !(study->survey->has_trailer && study->survey->exit_status == 0);
}

static bool is_unused(const mt_study *study, const mt_piece *oldest) {
    const mt_life *life = &oldest->life;
    bool is_never_used = !study->habits[life->context].is_consumed;
    if (was_cut_short(study, life))
        return study->backwards.count > 0 ? is_never_used && study->backwards.items[0] < life->born
                                          : mt_number_property(study->trace->reader, "has_optimizer", 1) == 0;
    if (mt_backward_after(study, life->born) > life->until)
        return true;
    return is_never_used &&
           mt_span_of(study->timeline, life->until)->step > oldest->birth->step + LONGEST_RETENTION;
}

static void judge_call(const mt_study *study, const mt_call *call, mt_piece *first, const mt_piece *end) {
    const mt_piece *oldest = NULL;
    size_t count = 0;
    for (const mt_piece *piece = first; piece < end; piece++) {
        if (!is_in_graph(piece, call))
            continue;
        if (piece->life.died != MT_NEVER &&
            mt_span_of(study->timeline, piece->life.died)->phase == MT_PHASE_BACKWARD)
            return;
        oldest = count++ ? oldest : piece;
    }
    if (count >= FEWEST_IN_GRAPH && is_unused(study, oldest))
        for (mt_piece *piece = first; piece < end; piece++)
            piece->is_unused_graph = is_in_graph(piece, call);
}

void mt_mark_unused_graphs(mt_study *study) {
    bool *has_graph = find_those_with_graphs(study);
    const mt_piece *all_end = study->pieces.items + study->pieces.count;
    for (mt_piece *first = study->pieces.items, *end; first < all_end; first = end) {
        end = first + 1;
        uint64_t number = mt_calls_by(study, first->life.born);
        if (!number || !has_graph[first->context->facts->outermost_module])
            continue;
        const mt_call *call = &study->calls.items[number - 1];
        while (end < all_end && end->life.born <= call->last)
            end++;
        judge_call(study, call, first, end);
    }
    free(has_graph);
}

#include "report/findings/waste/pile_savings.h"

/* The interpreter changes a line's native stack as it warms up, and so splits its pile between contexts. */
typedef struct {
    uint64_t python, backward_caller, module, native;
} line;

static line line_of(const mt_allocation *allocation) {
    const mt_context *facts = allocation->context->facts;
    return (line){facts->python, facts->backward_caller, facts->module, facts->python ? 0 : facts->native};
}

/* When it would be freed if nothing kept it. */
static uint64_t due_of(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_span *birth = allocation->birth;
    if (birth->phase == MT_PHASE_FORWARD && mt_backward_after(window, allocation->born) == birth->end)
        return birth[1].end;
    size_t next_call = mt_calls_by(window, allocation->born);
    return next_call < window->query->index->calls.count
               ? mt_smaller(birth->end, window->query->index->calls.items[next_call].start)
               : birth->end;
}

static const mt_allocation *past_module(const mt_peak_window *window, const mt_allocation *first) {
    const mt_allocation *next = first, *last = MT_LAST(window->allocations);
    while (next < last && next->birth == first->birth &&
           next->context->facts->module == first->context->facts->module)
        next++;
    return next;
}

/* With no graph to save it, a module's output lasts while the next module runs, and its other tensors while
 * it does. */
static uint64_t end_of_use(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_allocation *next = past_module(window, allocation);
    bool is_output = true;
    for (const mt_allocation *later = allocation + 1; later < next; later++)
        is_output &= later->bytes < allocation->bytes / 2;
    if (is_output && next->birth == allocation->birth)
        next = past_module(window, next);
    return mt_smaller(mt_larger(next->born, allocation->born + 1), allocation->birth->end);
}

bool mt_is_result_of_evaluation(const mt_peak_window *window, const mt_holder *holder,
                                const mt_allocation *allocation) {
    return holder->kind != MT_HELD_BY_GRAPH && holder->through & MT_THROUGH_MODULE && window->has_backward &&
           allocation->birth->phase == MT_PHASE_EVAL;
}

/* Each batch may be a span of its own, with the loading of data between them. */
static uint64_t end_of_evaluation(const mt_peak_window *window, const mt_span *span) {
    uint64_t end = span->end;
    for (; span <= MT_LAST(window->timeline->spans) && span->phase != MT_PHASE_FORWARD &&
           span->phase != MT_PHASE_BACKWARD;
         span++)
        end = span->phase == MT_PHASE_EVAL ? span->end : end;
    return end;
}

/* A graph that backward does not free is never made if a module detaches. If the training loop does, the
 * graph lasts until the next step's loss replaces it. */
static uint64_t due_if_let_go(const mt_peak_window *window, const mt_allocation *allocation,
                              mt_holder holder) {
    uint64_t due = due_of(window, allocation), next_pass = mt_backward_after(window, due);
    if (holder.kind != MT_HELD_BY_GRAPH || !holder.is_before_backward || holder.is_in_use)
        return due;
    return holder.through & MT_THROUGH_MODULE ? end_of_use(window, allocation) : next_pass;
}

/* Whether a variable of the user's, other than the pile's keeper, has the tensor or its graph once it is
 * made. */
static bool has_own_name(const mt_peak_window *window, const mt_piles *piles, const mt_pile *pile,
                         const mt_allocation *allocation) {
    mt_holder own = mt_holder_at(window, allocation, allocation->birth->end);
    const char *keeper = mt_holder_at(window, pile->oldest, piles->held_at).variable;
    return own.is_users && own.variable && keeper && own.variable != keeper &&
           strcmp(mt_before_graph(own.path), own.variable) == 0;
}

/* In `out = model(x); kept.append(out)`, `out` keeps the result and its graph until the next call has
 * returned, whatever is done to `kept`. Returns that event for each allocation of the window, or 0. Free it.
 */
static uint64_t *find_ends_of_names(const mt_peak_window *window, const mt_piles *piles) {
    uint64_t *ends = mt_allocate(window->allocations.count, sizeof *ends);
    uint64_t *replaced_at = mt_allocate(mt_context_count(window->query), sizeof *replaced_at);
    const mt_allocation *result = NULL;
    for (size_t i = window->allocations.count; i-- > 0;) {
        const mt_allocation *allocation = &window->allocations.items[i];
        uint64_t id = allocation->context->id;
        const mt_module_call *call = mt_call_of(window, allocation->born);
        const mt_pile *pile = &piles->list[id];
        result = call && call->uses_gradients && call->last == allocation->born ? allocation : result;
        bool is_in_graph = call && result && result->born == call->last && allocation->born <= call->last;
        if (pile->rate && (has_own_name(window, piles, pile, pile->newest) ||
                           (is_in_graph && has_own_name(window, piles, pile, result))))
            ends[i] = replaced_at[id] ? replaced_at[id] : MT_NEVER;
        replaced_at[id] = mt_larger(call ? call->last : 0, allocation->born) + 1;
    }
    free(replaced_at);
    return ends;
}

void mt_spare_piles(mt_waste *waste, const mt_piles *piles) {
    const mt_peak_window *window = waste->window;
    mt_keys lines = {0};
    for (const mt_pile *each = piles->list; each < piles->list + mt_context_count(window->query); each++) {
        line own = each->rate && !each->is_ascent ? line_of(each->newest) : (line){0};
        mt_key_number(&lines, &own, sizeof own);
    }
    uint64_t evaluation_end = 0, *ends_of_names = find_ends_of_names(window, piles);
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_pile *own = &piles->list[allocation->context->id];
        line from = line_of(allocation);
        if (own->rate && own->is_ascent) {
            mt_spare_whole(waste, allocation);
        } else if (own->multiplies) {
            int64_t needed = allocation->bytes *
                             (int64_t)window->statistics[allocation->context->id].tally.rise /
                             (int64_t)own->count;
            mt_spare(waste, allocation, 0, MT_NEVER, allocation->bytes - needed);
        } else if (own->rate || mt_is_in_container(window, piles, allocation) ||
                   (mt_find_key(&lines, &from, sizeof from) != SIZE_MAX && from.python &&
                    !mt_role_has(allocation->role, MT_NEVER_LEAKS) && allocation->birth->step > 0 &&
                    mt_is_live_at(allocation, waste->position))) {
            mt_holder holder = mt_holder_at(window, allocation, allocation->birth->end);
            bool is_result =
                !piles->view.counts_calls && mt_is_result_of_evaluation(window, &holder, allocation);
            if (is_result && allocation->born >= evaluation_end)
                evaluation_end = end_of_evaluation(window, allocation->birth);
            uint64_t due = is_result ? evaluation_end : due_if_let_go(window, allocation, holder);
            mt_spare_from(waste, allocation,
                          mt_larger(due, ends_of_names[allocation - window->allocations.items]));
        }
    }
    mt_keys_free(&lines);
    free(ends_of_names);
}

/* Which tensors a call saved for a backward pass that never came. A call has a graph if it ran trainable
 * weights with gradients on, and the graph is what it leaves live. */
#include "report/findings/peak_window/peak_window.h"

#include "report/runs/run.h"

/* With no graph at all, a call still ends with its output and the operands of that. Only the output is
 * still there when the next tensor is made. */
enum { FEWEST_IN_GRAPH = 4, FEWEST_LASTING = 2 };

/* retain_graph keeps a graph that was used until the next step's loss replaces it. */
enum { LONGEST_RETENTION = 1 };

static bool runs_with_gradients(const mt_context *facts) {
    return facts->outermost_module &&
           (facts->flags & (MT_CONTEXT_GRAD_ENABLED | MT_CONTEXT_IN_BACKWARD)) == MT_CONTEXT_GRAD_ENABLED;
}

/* By outermost module. */
static bool *find_those_with_graphs(const mt_peak_window *window) {
    bool *has_graph =
        mt_allocate(mt_definition_count(window->trace->reader, MT_MODULE) + 1, sizeof *has_graph);
    for (uint64_t id = 1; id <= mt_definition_count(window->trace->reader, MT_CONTEXT); id++) {
        const mt_context *facts = window->trace->contexts[id].facts;
        has_graph[facts->outermost_module] |=
            runs_with_gradients(facts) && window->modules[facts->module].is_trainable;
    }
    return has_graph;
}

static bool is_in_graph(const mt_allocation *allocation, const mt_module_call *call) {
    mt_role role = allocation->role;
    return runs_with_gradients(allocation->context->facts) && allocation->until > call->last &&
           !allocation->context->is_checkpointed &&
           (mt_is_activation(allocation) || role == MT_TEMPORARIES || role == MT_OTHER);
}

/* Its backward pass might yet have come. */
static bool was_cut_short(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_process_ending *ending = &window->query->index->ending;
    MT_EACH(oom, window->query->facts->ooms)
        if (mt_is_live_at(allocation, oom->event + 1))
            return true;
    return allocation->died == MT_NEVER && !(ending->has_trailer && ending->exit_status == 0);
}

/* The window may have only the part of a call that is still live, so this looks at all of it. */
static bool had_backward_pass(const mt_peak_window *window, const mt_module_call *call) {
    for (mt_row_cursor at = mt_rows_born(&window->query->index->rows, call->start, call->last + 1);
         mt_next_row(&at);)
        if (at.died < window->timeline->end && window->trace->contexts[at.row->context].facts->module &&
            mt_span_of(window->timeline, at.died)->phase == MT_PHASE_BACKWARD)
            return true;
    return false;
}

/* A retry is a second call from the line, and says nothing of what that line is for. */
static bool has_failed_before(const mt_peak_window *window, const mt_module_call *call) {
    const mt_device_facts *facts = window->query->facts;
    return facts->ooms.count > 1 || (facts->ooms.count == 1 && facts->ooms.items[0].event < call->start);
}

/* For a call that was cut short: its line has finished calls before, or its function's name tells. */
static bool shows_it_does_not_train(const mt_peak_window *window, const mt_module_call *call,
                                    const mt_allocation *oldest) {
    static const char *const names[] = {"eval",    "valid", "val_",     "test",
                                        "predict", "infer", "generate", "sample"};
    const mt_site_statistics *site = &window->statistics[oldest->context->id];
    bool is_shown = site->first_born < call->start || site->latest.last_born > call->last;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        is_shown |=
            mt_is_made_under(window, oldest, "", names[i]) && !mt_is_made_under(window, oldest, "pytest", "");
    return is_shown;
}

/* With retain_graph or create_graph, a backward pass uses a graph and frees none of it. */
static bool may_be_retained(const mt_peak_window *window, const mt_module_call *call,
                            const mt_allocation *oldest) {
    uint64_t pass = mt_backward_after(window, oldest->born);
    mt_holder holder = mt_holder_at(window, oldest, pass);
    if (holder.is_before_backward && holder.saved_by)
        return holder.is_in_use;
    /* A recurrent cell is called many times for one pass. */
    const mt_module_call *last = mt_call_of(window, pass);
    return last == call ||
           (last->module == call->module && mt_span_of(window->timeline, last->last) == oldest->birth) ||
           (holder.kind == MT_HELD_BY_GRAPH && mt_span_of(window->timeline, pass - 1) == oldest->birth);
}

/* A call that was cut short still has tensors that a whole one frees on its way, and the oldest may be such.
 * So `has_trained` says whether a backward pass has used any tensor like those of its graph. */
static bool is_unused(const mt_peak_window *window, const mt_module_call *call, const mt_allocation *oldest,
                      bool has_trained, bool was_unused) {
    bool is_never_used = !window->statistics[oldest->context->id].is_consumed;
    if (had_backward_pass(window, call))
        return false;
    if (was_unused && !has_trained)
        return true;
    if (was_cut_short(window, oldest))
        return window->has_backward
                   ? !has_trained && window->timeline->backwards.items[0].start < oldest->born &&
                         shows_it_does_not_train(window, call, oldest) && !has_failed_before(window, call)
                   : mt_number_property(window->trace->reader, "has_optimizer", 1) == 0;
    if (mt_backward_after(window, oldest->born) > oldest->until)
        return true;
    return is_never_used && !may_be_retained(window, call, oldest) &&
           mt_span_of(window->timeline, oldest->until)->step > oldest->birth->step + LONGEST_RETENTION;
}

/* `was_unused` is by context. The last calls of a run have no time to outlive a step, so they follow the
 * earlier. */
static void judge_call(const mt_peak_window *window, const mt_module_call *call, mt_allocation *first,
                       const mt_allocation *end, bool *was_unused) {
    const mt_allocation *oldest = NULL;
    size_t count = 0, lasting = 0;
    bool has_trained = false;
    uint64_t next_birth = mt_next_birth(window, end - 1);
    for (const mt_allocation *allocation = first; allocation < end; allocation++) {
        if (!is_in_graph(allocation, call))
            continue;
        oldest = count++ ? oldest : allocation;
        has_trained |= window->statistics[allocation->context->id].is_consumed;
        lasting += allocation->until > next_birth;
    }
    if (count < FEWEST_IN_GRAPH && lasting < FEWEST_LASTING)
        return;
    if (!is_unused(window, call, oldest, has_trained, was_unused[oldest->context->id]))
        return;
    was_unused[oldest->context->id] = true;
    for (mt_allocation *allocation = first; allocation < end; allocation++)
        allocation->is_unused_graph = is_in_graph(allocation, call);
}

void mt_mark_unused_graphs(mt_peak_window *window) {
    bool *has_graph = find_those_with_graphs(window);
    bool *was_unused = mt_allocate(mt_context_count(window->query), sizeof *was_unused);
    const mt_allocation *all_end = window->allocations.items + window->allocations.count;
    for (mt_allocation *first = window->allocations.items, *end; first < all_end; first = end) {
        end = first + 1;
        uint64_t number = mt_calls_by(window, first->born);
        if (!number || !has_graph[first->context->facts->outermost_module])
            continue;
        const mt_module_call *call = &window->query->index->calls.items[number - 1];
        while (end < all_end && end->born <= call->last)
            end++;
        judge_call(window, call, first, end, was_unused);
    }
    free(has_graph);
    free(was_unused);
}

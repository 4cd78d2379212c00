/* A model is called with gradients on, and no backward pass uses what it saves. */
#include "report/findings/rules.h"

#include "report/query/symbols/sites.h"

#define LEAST_SHARE 0.1

/* Under no_grad, a tensor is freed after about this many further allocations. */
enum { OPERANDS_LAST = 2 };

static mt_advice advise_no_grad(const mt_peak_window *window) {
    mt_what_if what_if = mt_begin_what_if(window);
    const mt_allocation *end = window->allocations.items + window->allocations.count;
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_module_call *call =
            allocation->is_unused_graph
                ? &window->query->index->calls.items[mt_calls_by(window, allocation->born) - 1]
                : NULL;
        if (!call || allocation->born == call->last)
            continue;
        uint64_t freed = end - allocation > OPERANDS_LAST ? allocation[OPERANDS_LAST].born : call->last;
        mt_try_freeing_at(&what_if, allocation, freed < call->last ? freed : call->last + 1);
    }
    return mt_advice_from(&what_if, "no_grad", "Make that call under torch.no_grad()");
}

static void find_unused_graph(const mt_peak_window *window, mt_gpu *gpu) {
    mt_what_if graphs = mt_begin_empty_what_if(window);
    const mt_allocation *largest = NULL;
    bool is_habit = false;
    MT_EACH_ALLOCATION(allocation, window) {
        if (!allocation->is_unused_graph)
            continue;
        mt_try_adding(&graphs, allocation->since, allocation->until, allocation->bytes);
        largest = !largest || allocation->bytes > largest->bytes ? allocation : largest;
        bool is_warm_up =
            window->has_backward && allocation->born < window->timeline->backwards.items[0].start;
        is_habit |= !is_warm_up && !window->statistics[allocation->context->id].is_consumed;
    }
    int64_t bytes = mt_peak_of(&graphs).bytes;
    if (!largest || gpu->ran.offloads_activations || !mt_matters(window, gpu, bytes, LEAST_SHARE))
        return;
    mt_advice advice = advise_no_grad(window);
    if (!is_habit && !mt_is_worth_it(window, &advice))
        return;
    mt_site site = mt_calling_site_of(window->trace->reader, largest->context->facts);
    const char *text = mt_format("The call at %s runs with gradients on, and keeps up to %s of activations "
                                 "for a backward pass that never comes.",
                                 mt_site_words(&site), mt_size_words(bytes));
    mt_finding *finding = mt_add_finding(window, gpu, &mt_unused_graph_rule, bytes, NULL, text);
    finding->site = site;
    mt_add_advice(finding, advice);
}

const mt_rule mt_unused_graph_rule = {{"unused_graph", MT_STEADY, .is_alarm = true},
                                      .on_gpu = find_unused_graph};

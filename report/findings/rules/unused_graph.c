/* A model is called with gradients on, and no backward pass uses what it saves. */
#include "report/findings/rules.h"

#include "report/query/symbols/sites.h"

#define LEAST_SHARE 0.1

/* Whether a backward pass has used any call from that line, by whatever path it was reached. */
static bool does_line_train(const mt_peak_window *window, const mt_site *line, uint64_t model) {
    mt_keys seen = {0};
    bool trains = false;
    for (uint64_t id = 1; id < mt_context_count(window->query) && !trains; id++) {
        const mt_context *facts = window->trace->contexts[id].facts;
        if (!window->statistics[id].is_consumed || facts->outermost_module != model ||
            facts->flags & MT_CONTEXT_IN_BACKWARD ||
            !mt_is_new_key(&seen, &facts->python, sizeof facts->python))
            continue;
        mt_site other = mt_calling_site_of(window->trace->reader, facts);
        trains = memcmp(&other, line, sizeof other) == 0;
    }
    mt_keys_free(&seen);
    return trains;
}

static void find_unused_graph(const mt_peak_window *window, mt_gpu *gpu) {
    mt_what_if graphs = mt_begin_empty_what_if(window);
    const mt_allocation *largest = NULL;
    bool is_routine = false;
    MT_EACH_ALLOCATION(allocation, window) {
        if (!allocation->is_unused_graph)
            continue;
        mt_try_adding(&graphs, allocation->since, allocation->until, allocation->bytes);
        largest = mt_larger_allocation(largest, allocation);
        bool is_warm_up =
            window->has_backward && allocation->born < window->timeline->backwards.items[0].start;
        is_routine |= !is_warm_up && !window->statistics[allocation->context->id].is_consumed;
    }
    int64_t bytes = mt_peak_of(&graphs).bytes;
    if (!largest || gpu->ran.offloads_activations || !mt_matters(window, gpu, bytes, LEAST_SHARE))
        return;
    const mt_context *facts = largest->context->facts;
    mt_site site = mt_calling_site_of(window->trace->reader, facts);
    bool also_trains = does_line_train(window, &site, facts->outermost_module);
    mt_advice advice = mt_advise_no_grad(window, "that call", also_trains);
    if (!is_routine && !mt_is_worth_it(window, &advice))
        return;
    mt_frame caller =
        also_trains ? mt_caller_of_line(window->trace->reader, facts, site.user) : (mt_frame){0};
    const char *text = mt_format(
        "The call at %s%s runs with gradients on, and keeps up to %s of activations "
        "for a backward pass that never comes.%s",
        mt_site_words(&site),
        caller.file ? mt_format(", when it is reached from %s,", mt_site_words(&(mt_site){caller, caller}))
                    : "",
        mt_size_words(bytes),
        mt_is_made_under(window, largest, "/threading.py", "_bootstrap")
            ? " It is on a thread of its own, and turning gradients off in another has no effect there."
            : "");
    mt_finding *finding = mt_add_finding(window, gpu, &mt_unused_graph_rule, bytes, NULL, text);
    finding->site = site;
    finding->holder = mt_holder_at(window, largest, window->peak_at);
    MT_EACH_ALLOCATION(allocation, window)
        allocation->is_explained |= allocation->is_unused_graph;
    mt_add_advice(finding, advice);
}

const mt_rule mt_unused_graph_rule = {{"unused_graph", MT_WASTE, .is_alarm = true},
                                      .on_gpu = find_unused_graph};

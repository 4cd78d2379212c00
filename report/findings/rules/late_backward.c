/* A model is called many times from one line before one backward pass, so the graphs of all those calls are
 * live at once. */
#include "report/findings/waste/waste.h"

#include "report/query/symbols/sites.h"

#define LEAST_SHARE 0.25

enum { FEWEST_CALLS = 3 };

static bool is_saved(const mt_allocation *allocation) {
    return mt_is_activation(allocation) && allocation->birth->phase == MT_PHASE_FORWARD &&
           !allocation->is_unused_graph && !allocation->is_explained;
}

/* The loop's turns: the calls at the peak that begin with the same allocation as the one that most do. */
typedef MT_LIST(struct { uint64_t start; }) turns;

static const mt_allocation *find_turns(const mt_peak_window *window, turns *found) {
    MT_LIST(turns) all = {0};
    mt_keys keys = {0};
    const mt_allocation *example = NULL;
    const mt_module_call *latest = NULL;
    size_t best = 0;
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_context *facts = allocation->context->facts;
        if (!is_saved(allocation) || !mt_is_at_peak(window, allocation) || !facts->outermost_module ||
            !(facts->flags & MT_CONTEXT_GRAD_ENABLED) || mt_call_of(window, allocation->born) == latest)
            continue;
        latest = mt_call_of(window, allocation->born);
        const uint64_t key[] = {facts->python, facts->module, facts->outermost_module,
                                allocation->birth->step};
        turns *own = MT_ROW(all, keys, key);
        MT_APPEND(*own)->start = latest ? latest->start : allocation->born;
        if (!example || own->count > all.items[best].count) {
            best = (size_t)(own - all.items);
            example = allocation;
        }
    }
    if (example)
        MT_EXTEND(*found, all.items[best]);
    MT_EACH(each, all)
        free(each->items);
    free(all.items);
    mt_keys_free(&keys);
    return example;
}

/* Each turn's graph is freed as the next begins, and the gradients are there from the second on. The other
 * steps in the window are taken to be alike, and their activations are left out. */
static void spare_earlier_turns(mt_waste *waste, const turns *loop, uint64_t step) {
    MT_EACH_ALLOCATION(allocation, waste->window) {
        size_t next = MT_COUNT_BELOW(*loop, start, allocation->born + 1);
        /* What is made just before a call is its input. */
        next += next < loop->count && !allocation->context->facts->module &&
                mt_next_birth(waste->window, allocation) >= loop->items[next].start;
        if (allocation->birth->step != step && allocation->follows_batch)
            mt_try_size(&waste->what_if, allocation, 0);
        else if (is_saved(allocation) && next > 0 && next < loop->count)
            mt_spare_from(waste, allocation, loop->items[next].start);
        else if (allocation->role == MT_GRADIENTS && allocation->birth->step == step)
            mt_try_adding(&waste->what_if, loop->items[1].start, allocation->born, allocation->bytes);
    }
}

static void find_late_backward(const mt_peak_window *window, mt_gpu *gpu) {
    turns loop = {0};
    const mt_allocation *example = find_turns(window, &loop);
    mt_waste waste = mt_begin_waste(window);
    if (loop.count >= FEWEST_CALLS &&
        (window->died_of_oom || mt_backward_after(window, example->born) <= example->until))
        spare_earlier_turns(&waste, &loop, example->birth->step);
    free(loop.items);
    if (!mt_weigh_waste(&waste, gpu, LEAST_SHARE))
        return;
    mt_site site = mt_calling_site_of(window->trace->reader, example->context->facts);
    const char *text =
        mt_format("The call at %s runs %zu times before one backward pass, and the activations of "
                  "every call are kept until then. The earlier ones take %s.%s",
                  mt_site_words(&site), loop.count, mt_share_of_peak(window, waste.group.bytes),
                  mt_holder_sentence(&waste.group.holder));
    mt_report_waste(
        &waste, gpu, &mt_late_backward_rule, text,
        (mt_cure){
            "backward_sooner",
            "If each call's loss is known at once, call backward() on it then. If each call feeds the next, "
            "do so every few calls and detach the state, which changes the gradients. If one loss needs them "
            "all, checkpoint each call, or run those that need no gradient under no_grad",
            .setting = NULL})
        ->site = site;
}

const mt_rule mt_late_backward_rule = {{"late_backward", MT_WASTE, .is_alarm = false},
                                       .on_gpu = find_late_backward};

/* When each model is in use: from the first allocation in any of its modules to the end of its last step. */
#include "report/findings/waste/waste.h"

typedef struct {
    uint64_t first, last; /* events; both 0 if it is never called */
    uint64_t pause;       /* the most steps between two runs of the line that called it last */
    uint64_t built;       /* the birth of its newest weight */
} use;

typedef struct {
    MT_LIST(use) list;
    mt_keys trees;
} uses;

static use *use_of(uses *all, const mt_peak_window *window, uint64_t module) {
    return MT_ROW(all->list, all->trees, window->modules[module].tree);
}

static void find_uses(const mt_peak_window *window, uses *all) {
    for (uint64_t id = 1; id < mt_context_count(window->query); id++) {
        const mt_site_statistics *site = &window->statistics[id];
        const mt_context *facts = window->trace->contexts[id].facts;
        uint64_t module = facts->module;
        if (!module || !(facts->flags & MT_CONTEXT_ALLOCATOR) ||
            (facts->device == MT_HOST_DEVICE && !site->latest.count))
            continue;
        use *own = use_of(all, window, module);
        /* A context with no rows here is another device's, or lies in a gap. */
        uint64_t first = site->latest.count ? site->first_born : 0;
        own->first = own->last ? mt_smaller(own->first, first) : first;
        own->pause = site->latest.last_born > own->last ? site->tally.longest_pause : own->pause;
        own->last = mt_larger(own->last, site->latest.count ? site->latest.last_born : MT_NEVER);
    }
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->module && mt_is_weights(allocation->role))
            use_of(all, window, allocation->module)->built = allocation->born;
}

/* The end of the backward pass and update that follow a call, if any do. */
static uint64_t end_of_work(const mt_timeline *timeline, uint64_t event) {
    const mt_span *span = mt_span_of(timeline, event);
    if (span->phase != MT_PHASE_FORWARD && span->phase != MT_PHASE_BACKWARD)
        return event + 1;
    while (span < MT_LAST(timeline->spans) && span[1].step == span->step && span->phase != MT_PHASE_OPTIMIZER)
        span++;
    return span->end;
}

/* After an OOM, nothing says which model would have been called next. */
static bool may_come_again(const mt_peak_window *window, const use *own, uint64_t newest_model) {
    if (!window->died_of_oom || (own->last && newest_model > own->last))
        return false;
    return !own->last || mt_span_of(window->timeline, own->last)->step + 2 >
                             mt_span_at(window->timeline, window->peak_at)->step;
}

/* As a GAN's two do. One of them is then the last to be called only because the loop ends. */
static bool takes_turns(const mt_peak_window *window, const use *own, const use *latest) {
    return window->has_backward && own->pause && latest->first < own->last && latest->last != MT_NEVER &&
           own->last != MT_NEVER &&
           mt_span_of(window->timeline, latest->last)->step <=
               mt_span_of(window->timeline, own->last)->step + own->pause;
}

void mt_spare_idle_models(mt_waste *waste, bool with_uncalled) {
    const mt_peak_window *window = waste->window;
    if (window->query->facts->has_compiled || window->has_graphs) /* Their calls show no module. */
        return;
    uses all = {0};
    find_uses(window, &all);
    use latest = {0};
    uint64_t newest_model = 0;
    MT_EACH(each, all.list) {
        latest = each->last > latest.last ? *each : latest;
        newest_model = mt_larger(newest_model, each->built);
    }
    MT_EACH_ALLOCATION(allocation, window) {
        if (!allocation->module || allocation->is_explained ||
            !(mt_role_has(allocation->role, MT_IS_MODEL_STATE) || allocation->role == MT_BUFFERS))
            continue;
        const use own = *use_of(&all, window, allocation->module);
        bool is_succeeded = own.last ? newest_model > own.last ||
                                           (latest.last > own.last && !takes_turns(window, &own, &latest))
                                     : with_uncalled && latest.last;
        if (is_succeeded && !may_come_again(window, &own, newest_model))
            mt_spare_from(waste, allocation, own.last ? end_of_work(window->timeline, own.last) : 0);
        if (own.last && mt_calls_by(window, own.first) > 1 && waste->position < own.first &&
            mt_calls_by(window, waste->position) > mt_calls_by(window, own.built))
            mt_spare(waste, allocation, 0, own.first, allocation->bytes);
    }
    mt_keys_free(&all.trees);
    free(all.list.items);
}

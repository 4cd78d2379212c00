/* GPU memory grows. It is an alarm if it is still growing when the job ends, and otherwise only waste. */
#include "report/findings/plans/plans.h"
#include "report/findings/waste/pile_savings.h"
#include "report/findings/waste/pile_words.h"
#include "report/query/symbols/sites.h"

/* Growth must reach this many bytes a tick, or this many in all. A list of scalar losses does neither. */
enum { LEAST_RATE = 32 << 10, LEAST_RISE = 8 << 20 };

/* What piles up only for a while, as in an evaluation, must be this much of the peak. */
#define LEAST_SHARE_IF_FREED 0.1

static const mt_finding_kind growth_that_stops = {"growth", MT_WASTE, .is_alarm = false};

static int64_t room_on_card(const mt_peak_window *window, const mt_gpu *gpu) {
    return gpu->capacity - window->peak - gpu->moment.libraries - gpu->moment.context;
}

static int64_t room_for_deque(const mt_peak_window *window, const mt_gpu *gpu, const mt_piles *piles) {
    return gpu->capacity > window->peak ? mt_higher(room_on_card(window, gpu), 0) + piles->bytes : INT64_MAX;
}

static bool is_in_deque_that_fits(const mt_peak_window *window, const mt_gpu *gpu, const mt_piles *piles) {
    mt_holder holder = mt_holder_at(window, piles->main->oldest, piles->held_at);
    return !window->died_of_oom && mt_stops_within(&holder, piles->rate, room_for_deque(window, gpu, piles));
}

static const char *outlook(const mt_peak_window *window, const mt_gpu *gpu, const mt_piles *piles,
                           bool stops) {
    if (stops)
        return " The growth stops there.";
    if (window->died_of_oom || gpu->capacity <= window->peak)
        return "";
    int64_t room = room_on_card(window, gpu);
    return mt_format(" At that rate the card is full in about %s more steps.",
                     mt_count_words(room > 0 ? room / piles->rate + 1 : 1));
}

/* Results that are joined into one tensor once the loop is over were collected on purpose. Returns that
 * tensor's birth, or 0. */
static uint64_t join_of(const mt_peak_window *window, const mt_pile *pile) {
    uint64_t last = pile->newest->born;
    int64_t whole = pile->newest->elements * (int64_t)pile->ticks;
    if (pile->is_ascent || !whole || pile->newest->context->facts->flags & MT_CONTEXT_GRAD_ENABLED)
        return 0;
    MT_EACH_ROW(at, window->query, last, MT_NEVER) {
        int64_t elements = window->query->statistics->elements[at.row->shape];
        if (at.born > last && !window->trace->contexts[at.row->context].facts->module &&
            at.born < pile->oldest->until && elements >= whole / 2 &&
            window->trace->contexts[at.row->context].concatenates)
            return at.born;
    }
    return 0;
}

/* The parts and their whole are both there at the peak. The whole is needed, so no later rule may blame it.
 */
static void explain_join(const mt_peak_window *window, const mt_waste *waste, uint64_t join,
                         mt_finding *finding) {
    MT_EACH_ALLOCATION(whole, window) {
        if (whole->born != join || !mt_is_at_peak(window, whole))
            continue;
        whole->is_explained = true;
        mt_site site = mt_site_of_allocation(window, whole);
        finding->text =
            mt_format("%s Joining them at %s then needs as much again.", finding->text, mt_site_words(&site));
        finding->advice[0] = mt_advice_for(window, waste->cured, "keep_on_cpu",
                                           "Collect them with .cpu(), which saves still more, or make the "
                                           "whole result first and write each part into it");
        finding->advice_count = 1;
    }
}

static void report_growth(const mt_peak_window *window, mt_gpu *gpu, const mt_piles *piles, bool stops) {
    mt_waste waste = mt_begin_waste(window);
    waste.position = piles->view.position;
    if (mt_is_weights(piles->main->newest->role))
        mt_spare_idle_models(&waste, true);
    if (waste.members.count == 0)
        mt_spare_piles(&waste, piles);
    if (waste.members.count == 0)
        *MT_APPEND(waste.members) = (mt_member){(mt_allocation *)piles->main->newest, piles->main->bytes};
    waste.position = piles->held_at;
    mt_accept_waste(&waste);
    if (mt_is_weights(piles->main->newest->role)) { /* An optimizer's state is larger, but says less. */
        mt_members oldest = {&(mt_member){(mt_allocation *)piles->main->oldest, waste.group.bytes}, 1};
        waste.group = mt_group_of(window, &oldest, waste.position);
    }
    bool is_bounded = !stops && is_in_deque_that_fits(window, gpu, piles);
    const char *other = mt_holder_phrase(&waste.group.runner_up);
    const char *text =
        mt_format("GPU memory grows by %s %s, to %s%s: %s%s%s", mt_size_words(piles->rate),
                  piles->view.counts_calls ? "for each batch within a step" : "a step",
                  mt_size_words(mt_higher(piles->bytes, waste.group.bytes)), stops ? "" : " so far",
                  mt_cause_of_pile(&waste.group, piles->main),
                  other ? mt_format(" %s of it is held by %s, and made at %s.",
                                    mt_size_words(waste.group.runner_up.bytes), other,
                                    mt_site_words(&waste.group.runner_up.site))
                        : "",
                  is_bounded ? " It is a deque with a maxlen, and stops growing once it is full."
                             : outlook(window, gpu, piles, stops));
    mt_cure cure = mt_cure_of_piles(window, &waste.group, piles);
    bool is_same_collector = waste.group.holder.collector &&
                             waste.group.runner_up.variable == waste.group.holder.variable &&
                             mt_cure_of_collector(waste.group.holder.collector).action;
    if (cure.action && other && !is_same_collector)
        cure.action = mt_format("%s; and free what %s keeps too", cure.action, other);
    mt_finding *finding = mt_report_waste(&waste, gpu, &mt_growth_rule, text, cure);
    finding->kind = stops || is_bounded ? &growth_that_stops : finding->kind;
    finding->bytes = piles->rate;
    if (piles->main->is_ascent)
        MT_OFFER_CHANGES(window, gpu, finding, MT_REDUCE_LOGITS);
    if (stops)
        explain_join(window, &waste, join_of(window, piles->main), finding);
    if (waste.group.example->is_unused_graph && !window->trains && !window->died_of_oom) {
        mt_site call = mt_calling_site_of(window->trace->reader, waste.group.example->context->facts);
        mt_offer(window, finding,
                 mt_advise_no_grad(window, mt_format("the call at %s", mt_site_words(&call)), false));
    }
}

/* The inputs of an evaluation with gradients on pile up in its graph, of which unused_graph says more. */
static bool is_part_of_unused_graph(const mt_peak_window *window, const mt_piles *piles) {
    mt_holder holder = mt_holder_at(window, piles->main->oldest, piles->view.position);
    MT_EACH_ALLOCATION(allocation, window)
        if (holder.kind == MT_HELD_BY_GRAPH && allocation->is_unused_graph &&
            mt_is_at_peak(window, allocation) &&
            mt_holder_at(window, allocation, window->peak_at).path == holder.path)
            return true;
    return false;
}

/* Layers that are added to the model, and all still trained, are no leak. */
static bool is_model_that_grows(const mt_peak_window *window, const mt_piles *piles) {
    const mt_allocation *oldest = piles->main->oldest;
    if (!mt_is_weights(oldest->role) || !window->modules[oldest->module].is_trained ||
        window->query->facts->has_compiled || window->has_graphs)
        return false;
    mt_waste idle = mt_begin_waste(window);
    idle.position = piles->view.position;
    mt_spare_idle_models(&idle, true);
    bool are_all_in_use = idle.members.count == 0;
    mt_drop_waste(&idle);
    return are_all_in_use;
}

static bool look_from(const mt_peak_window *window, mt_gpu *gpu, mt_viewpoint view) {
    mt_piles piles = mt_find_piles(window, view);
    /* A deque that is filling must not hide a leak beside it. */
    if (view.is_end && !view.room_for_deques && piles.rate > 0 &&
        is_in_deque_that_fits(window, gpu, &piles) &&
        look_from(window, gpu,
                  (mt_viewpoint){view.position, .is_end = true,
                                 .room_for_deques = room_for_deque(window, gpu, &piles)})) {
        free(piles.list);
        return true;
    }
    bool stops = piles.rate > 0 && !window->died_of_oom && !piles.main->multiplies &&
                 (!view.is_end || join_of(window, piles.main));
    bool grows = piles.rate > 0 && !is_model_that_grows(window, &piles) &&
                 (view.is_end && !stops ? piles.rate >= LEAST_RATE || piles.bytes >= LEAST_RISE
                                        : mt_matters(window, gpu, piles.bytes, LEAST_SHARE_IF_FREED));
    if (grows && !(view.counts_calls && is_part_of_unused_graph(window, &piles)))
        report_growth(window, gpu, &piles, stops);
    free(piles.list);
    return grows;
}

static void find_growth(const mt_peak_window *window, mt_gpu *gpu) {
    /* Growth on the CPU is left to the rule host_growth. */
    if (!mt_is_cpu(gpu) && !look_from(window, gpu, (mt_viewpoint){window->end_at, .is_end = true}) &&
        !look_from(window, gpu, (mt_viewpoint){.position = window->peak_at}))
        look_from(window, gpu, (mt_viewpoint){window->peak_at, .counts_calls = true});
}

const mt_rule mt_growth_rule = {{"growth", MT_RISING, .is_alarm = true}, .on_gpu = find_growth};

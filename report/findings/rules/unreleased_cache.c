/* A model was freed and the job went on with far less, so its memory stays in the cache, of no use to anyone.
 */
#include "report/findings/what_if/reserved.h"

#include "report/query/moments/state.h"

enum { FEWEST_LATER_CALLS = 2 };

static void find_unreleased_cache(const mt_peak_window *window, mt_gpu *gpu) {
    const mt_allocation *largest = NULL;
    uint64_t freed_at = 0;
    int64_t freed = 0, later_peak = 0;
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_weights(allocation->role) && !allocation->is_explained &&
            mt_is_at_peak(window, allocation) && allocation->died < window->end_at) {
            largest = mt_larger_allocation(largest, allocation);
            freed += allocation->bytes;
            freed_at = mt_larger(freed_at, allocation->died);
        }
    if (!largest || freed < window->peak / 2 || gpu->ooms.count > 0 || mt_is_cpu(gpu) ||
        mt_calls_by(window, window->end_at) < mt_calls_by(window, freed_at) + FEWEST_LATER_CALLS)
        return;
    MT_EACH_IN_TABLE(peak, window->timeline->tables, window->query->facts->phase_peaks) {
        later_peak = peak->position > freed_at ? mt_higher(later_peak, peak->bytes) : later_peak;
    }
    mt_state state = mt_state_at(window->query, window->end_at);
    const mt_moment last = {.allocated = state.totals.allocated, .cache = mt_cache_of(&state.totals)};
    mt_state_free(&state);
    int64_t idle = last.allocated + last.cache - mt_higher(later_peak, last.allocated);
    if (idle < freed / 2 || !mt_cache_matters(&last, idle))
        return;
    mt_site site = mt_site_of_allocation(window, largest);
    bool has_other_waste = false;
    MT_EACH(other, gpu->findings)
        has_other_waste |= mt_urgency_of(other) <= MT_WASTE;
    mt_finding *finding = mt_add_finding(
        window, gpu, &mt_unreleased_cache_rule, idle, largest,
        mt_format(
            "The model made at %s was freed, and the job has needed far less since. PyTorch keeps that %s as "
            "cache, so other programs cannot use it. Nothing has leaked.",
            mt_site_words(&site), mt_size_words(idle)));
    finding->is_minor = has_other_waste;
    mt_add_advice(
        finding,
        (mt_advice){"empty_cache",
                    mt_format("Call torch.cuda.empty_cache() after you delete it: gives back up to %s.",
                              mt_size_words(idle)),
                    idle, window->peak, .setting = "torch.cuda.empty_cache()"});
}

const mt_rule mt_unreleased_cache_rule = {{"unreleased_cache", MT_WASTE, .is_alarm = false},
                                          .on_gpu = find_unreleased_cache};

#include "report/findings/what_if/what_if.h"

/* A saving below this part of the peak is within the error of a what-if. */
enum { PEAK_IN_LEAST_SAVING = 50 };

mt_what_if mt_begin_empty_what_if(const mt_peak_window *window) {
    return (mt_what_if){window, mt_allocate(window->extents.slots + 1, sizeof(int64_t))};
}

mt_what_if mt_begin_what_if(const mt_peak_window *window) {
    mt_what_if what_if = mt_begin_empty_what_if(window);
    MT_EACH_ALLOCATION(allocation, window)
        mt_try_adding(&what_if, allocation->since, allocation->until, allocation->bytes);
    return what_if;
}

void mt_try_adding(mt_what_if *what_if, uint64_t since, uint64_t until, int64_t bytes) {
    if (since >= until)
        return;
    what_if->changes[mt_slot_from(&what_if->window->extents, since + 1)] += bytes;
    what_if->changes[mt_slot_from(&what_if->window->extents, until + 1)] -= bytes;
}

void mt_try_size(mt_what_if *what_if, const mt_allocation *allocation, int64_t bytes) {
    mt_try_adding(what_if, allocation->since, allocation->until, bytes - allocation->bytes);
}

void mt_try_freeing_at(mt_what_if *what_if, const mt_allocation *allocation, uint64_t until) {
    mt_try_size(what_if, allocation, 0);
    mt_try_adding(what_if, allocation->since, until, allocation->bytes);
}

mt_peak mt_peak_of(mt_what_if *what_if) {
    const mt_extents *extents = &what_if->window->extents;
    int64_t total = 0, highest = 0;
    size_t highest_at = 0;
    for (size_t slot = 0; slot < extents->slots; slot++) {
        total += what_if->changes[slot];
        highest_at = total > highest ? slot : highest_at;
        highest = total > highest ? total : highest;
    }
    free(what_if->changes);
    return (mt_peak){highest, mt_position_of(extents, highest_at)};
}

bool mt_is_worth_it(const mt_peak_window *window, const mt_advice *advice) {
    return advice->saves > window->peak / PEAK_IN_LEAST_SAVING;
}

mt_advice mt_advice_from(mt_what_if *what_if, const char *kind, const char *action) {
    return mt_advice_for(what_if->window, mt_peak_of(what_if), kind, action);
}

mt_advice mt_advice_for(const mt_peak_window *window, mt_peak peak, const char *kind, const char *action) {
    return mt_advice_in_terms(window, peak, kind, action, (mt_terms){0});
}

mt_advice mt_advice_in_terms(const mt_peak_window *window, mt_peak peak, const char *kind, const char *action,
                             mt_terms terms) {
    mt_advice advice = {kind, .saves = mt_higher(window->peak - peak.bytes, 0), .peak = peak.bytes};
    mt_put_in_terms(window, &advice, action, terms);
    action = advice.action;
    mt_phase phase = mt_span_at(window->timeline, peak.position)->phase;
    const char *where = phase == mt_span_at(window->timeline, window->peak_at)->phase
                            ? ""
                            : mt_format(", in %s", mt_phase_names[phase]);
    advice.text =
        mt_is_worth_it(window, &advice)
            ? mt_format("%s: saves %s, for a peak of %s%s%s.", action, mt_size_words(advice.saves),
                        window->died_of_oom ? "at least " : "", mt_size_words(peak.bytes), where)
            : mt_format("%s. That alone leaves the peak at %s%s.", action, mt_size_words(peak.bytes), where);
    return advice;
}

/* A few steps need far more than the rest, because their batches are larger. */
#include "report/findings/rules.h"

enum { FEWEST_STEPS = 5, STEPS_FOR_EACH_OUTLIER = 5 };

typedef MT_LIST(mt_peak) peaks;

/* Start it with its window alone. */
typedef struct {
    const mt_peak_window *window;
    size_t next;
    const mt_span *span;
    mt_peak highest; /* of the step's training */
} step_cursor;

static bool next_step(step_cursor *at) {
    const mt_timeline *timeline = at->window->timeline;
    const mt_device_facts *facts = at->window->query->facts;
    uint64_t step = 0;
    for (; at->next < facts->phase_peaks.count; at->next++) {
        mt_peak peak = facts->phase_peaks.items[at->next];
        mt_note_use(timeline->tables, sizeof peak + sizeof *at->span);
        at->span = mt_span_from(timeline, at->span ? at->span : timeline->spans.items, peak.position - 1);
        if (at->span->step == 0 || at->span->phase == MT_PHASE_OTHER || at->span->phase == MT_PHASE_EVAL)
            continue;
        if (step && at->span->step != step)
            break;
        if (!step || peak.bytes > at->highest.bytes)
            at->highest = peak;
        step = at->span->step;
    }
    return step != 0;
}

/* This takes no memory, so a long job with level steps is never listed. */
static bool are_high_steps_rare(const mt_peak_window *window) {
    size_t count = 0, high = 0;
    for (step_cursor at = {.window = window}; next_step(&at); count++)
        high += at.highest.bytes >= window->peak / 3 * 2;
    return high <= count / STEPS_FOR_EACH_OUTLIER;
}

/* Largest first. Free the items. */
static peaks list_steps(const mt_peak_window *window) {
    peaks steps = {0};
    for (step_cursor at = {.window = window}; next_step(&at);)
        *MT_APPEND(steps) = at.highest;
    MT_SORT(steps, mt_largest_first);
    return steps;
}

/* The shape of the largest tensor that the same line made in that step, or 0. */
static uint32_t shape_in_step(const mt_peak_window *window, const mt_allocation *like, uint64_t position) {
    const mt_span *first = mt_span_at(window->timeline, position);
    while (first > window->timeline->spans.items && first[-1].step == first->step)
        first--;
    const int64_t *elements = window->query->statistics->elements;
    uint32_t shape = 0;
    for (mt_row_cursor at = mt_rows_born(&window->query->index->rows, first->start, position);
         mt_next_row(&at);)
        if (window->trace->contexts[at.row->context].facts->python == like->context->facts->python &&
            window->query->statistics->widths[at.row->shape] == like->width &&
            elements[at.row->shape] > elements[shape])
            shape = at.row->shape;
    return shape;
}

static bool is_of_call(const mt_allocation *allocation) {
    return allocation->follows_batch && allocation->shape && allocation->birth->phase != MT_PHASE_BACKWARD &&
           !allocation->is_explained;
}

static void report_outlier(const mt_peak_window *window, mt_gpu *gpu, mt_peak usual, int64_t next_highest) {
    const mt_allocation *example = mt_portion_of_peak(window, is_of_call).example;
    uint32_t shape = example ? shape_in_step(window, example, usual.position) : 0;
    if (!shape || window->query->statistics->elements[shape] > example->elements / 3 * 2)
        return;
    mt_tensor_kind own = mt_kind_of_allocation(window, example),
                   other = mt_kind_of_allocation(window, &(mt_allocation){.shape = shape});
    mt_site site = mt_site_of_allocation(window, example);
    const char *text = mt_format("Step %" PRIu64 " has a far larger batch than most, and needs %s where a "
                                 "usual step needs %s. At %s it makes %s, in place of %s.",
                                 mt_span_at(window->timeline, window->peak_at)->step,
                                 mt_size_words(window->peak), mt_size_words(usual.bytes),
                                 mt_site_words(&site), mt_shape_words(&own), mt_shape_words(&other));
    mt_add_advice(
        mt_add_finding(window, gpu, &mt_outlier_batch_rule, window->peak - next_highest, example, text),
        mt_advice_for(window, (mt_peak){next_highest, window->peak_at}, "limit_length",
                      "Cut or leave out the longest samples, or limit each batch by its total size"));
}

static void find_outlier_batch(const mt_peak_window *window, mt_gpu *gpu) {
    /* In generation, a prompt is far larger than each token, and is no outlier. */
    if (!window->has_backward || mt_span_at(window->timeline, window->peak_at)->phase == MT_PHASE_EVAL ||
        !are_high_steps_rare(window))
        return;
    peaks steps = list_steps(window);
    if (steps.count >= FEWEST_STEPS) {
        mt_peak usual = steps.items[steps.count / 2];
        size_t outliers = window->died_of_oom;
        while (outliers < steps.count / 2 && steps.items[outliers].bytes > (window->peak + usual.bytes) / 2)
            outliers++;
        bool is_rare = outliers <= steps.count / STEPS_FOR_EACH_OUTLIER;
        if (is_rare && steps.items[outliers].bytes < window->peak / 3 * 2 &&
            mt_matters(window, gpu, window->peak - usual.bytes, 0))
            report_outlier(window, gpu, usual, steps.items[outliers].bytes);
    }
    free(steps.items);
}

const mt_rule mt_outlier_batch_rule = {{"outlier_batch", MT_WASTE, .is_alarm = false},
                                       .on_gpu = find_outlier_batch};

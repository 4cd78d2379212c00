/* A few steps need far more than the rest, because their batches are larger. */
#include "report/findings/rules.h"

enum { FEWEST_STEPS = 5, STEPS_FOR_EACH_OUTLIER = 5, MOST_SAMPLED = 1 << 14 };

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

/* The median. That of a long job is taken from a sample, so that memory stays level. Steps are picked by
 * multiples of the golden ratio, which keep time with no cycle of batch sizes. */
static mt_peak usual_step(const mt_peak_window *window) {
    uint64_t count = 0, share = UINT64_MAX / (MT_LAST(window->timeline->spans)->step / MOST_SAMPLED + 1);
    MT_LIST(mt_peak) sample = {0};
    for (step_cursor at = {.window = window}; next_step(&at);)
        if (count++ * UINT64_C(0x9e3779b97f4a7c15) <= share)
            *MT_APPEND(sample) = at.highest;
    MT_SORT(sample, mt_largest_first);
    mt_peak usual = count >= FEWEST_STEPS ? sample.items[sample.count / 2] : (mt_peak){0};
    free(sample.items);
    return usual;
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
    if (!window->has_backward || mt_span_at(window->timeline, window->peak_at)->phase == MT_PHASE_EVAL)
        return;
    mt_peak usual = usual_step(window);
    if (!usual.position || usual.bytes >= window->peak / 3 * 2)
        return;
    size_t count = 0, outliers = 0;
    int64_t highest = 0, second = 0; /* of the other steps */
    for (step_cursor at = {.window = window}; next_step(&at); count++) {
        if (at.highest.bytes > (window->peak + usual.bytes) / 2) {
            outliers++;
        } else {
            second = mt_higher(second, at.highest.bytes > highest ? highest : at.highest.bytes);
            highest = mt_higher(highest, at.highest.bytes);
        }
    }
    /* An OOM may have cut the one outlier short. */
    int64_t next_highest = window->died_of_oom && outliers == 0 ? second : highest;
    if (outliers <= count / STEPS_FOR_EACH_OUTLIER && next_highest < window->peak / 3 * 2 &&
        mt_matters(window, gpu, window->peak - usual.bytes, 0))
        report_outlier(window, gpu, usual, next_highest);
}

const mt_rule mt_outlier_batch_rule = {{"outlier_batch", MT_WASTE, .is_alarm = false},
                                       .on_gpu = find_outlier_batch};

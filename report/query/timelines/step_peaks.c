#include "report/query/timelines/step_peaks.h"

/* The highest figures of one step so far. */
typedef struct {
    mt_point peak;
    int64_t reserved;
    bool has_request;
} step_peak;

/* Only requests count: what a step begins with is mostly the last one's gradients, on their way out. A step
 * that asks for nothing has the level that it ends with. */
static void consider(step_peak *step, const mt_changes *changes) {
    const mt_checkpoint *gap = changes->kind == MT_GAP_PEAK ? changes->checkpoint : NULL;
    bool is_request = gap || changes->kind == MT_TENSOR_BORN || changes->kind == MT_OOM_CHANGE;
    if (!is_request && step->has_request)
        return;
    int64_t allocated = gap ? (int64_t)gap->bytes : changes->totals.allocated;
    int64_t reserved = gap ? (int64_t)gap->reserved : changes->totals.reserved;
    if (!step->has_request || allocated > step->peak.allocated) {
        step->peak.position = changes->position;
        step->peak.microseconds = changes->microseconds;
        step->peak.allocated = allocated;
        step->peak.is_summary = gap != NULL;
    }
    step->reserved = step->has_request ? mt_higher(step->reserved, reserved) : reserved;
    step->has_request = is_request;
}

static bool is_last_phase(const mt_timeline *timeline, mt_phase phase) {
    if (timeline->source == MT_STEPS_BY_MODULE)
        return phase == MT_PHASE_FORWARD || phase == MT_PHASE_EVAL;
    return phase == (timeline->source == MT_STEPS_BY_OPTIMIZER ? MT_PHASE_OPTIMIZER : MT_PHASE_BACKWARD);
}

/* A step that goes on into a gap shares that gap's peak, and has none of its own. */
static bool ends_step(const mt_timeline *timeline, const mt_span *span) {
    if (span == MT_LAST(timeline->spans))
        return true;
    return span[1].step != span->step && (span->step == 0 || span->is_left_out || !span[1].is_left_out ||
                                          is_last_phase(timeline, span->phase));
}

void mt_choose_step_peaks(const mt_query *query, mt_history *history) {
    const mt_timeline *timeline = query->timeline;
    mt_changes changes = mt_changes_of(query->index, query->device);
    step_peak step = {0};
    MT_APPEND(history->points)->is_full = true;
    MT_EACH_SPAN(span, timeline) {
        while (changes.position < span->end && mt_next_change(&changes))
            consider(&step, &changes);
        if (!ends_step(timeline, span))
            continue;
        step.peak.cache = step.reserved - step.peak.allocated;
        if (step.peak.position > 0 && (span->step > 0 || span == MT_LAST(timeline->spans)))
            *MT_APPEND(history->points) = step.peak;
        step = (step_peak){0};
    }
}

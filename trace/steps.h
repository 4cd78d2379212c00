/* The one rule for steps, which the index and abridging share. docs/phases-and-roles.md gives it in words.
 *
 * A job's steps are its optimizer updates; failing those, its backward passes; failing those, its outermost
 * module calls. Which of them it is may show only later, so all three are counted. */
#pragma once

#include "trace/contexts.h"

/* What an event begins or ends. Only the outermost of nested ones count, and none in a gap. */
typedef enum {
    MT_NO_BOUNDARY,
    MT_CALL_BEGINS,
    MT_BACKWARD_BEGINS,
    MT_BACKWARD_ENDS,
    MT_UPDATE_BEGINS,
    MT_UPDATE_ENDS,
} mt_boundary;

/* Start it zeroed. */
typedef struct {
    mt_step_counts counts;
    uint64_t backward_depth, update_depth;
    bool is_in_gap;
} mt_step_counter;

mt_boundary mt_count_steps(mt_step_counter *counter, const mt_trace *trace, const mt_record *event);

/* For an event that is yet to be counted: whether it is the first work of a step, by the best measure so far.
 */
bool mt_begins_step(const mt_step_counter *counter, const mt_trace *trace, const mt_record *event);

/* Whether a step has ended, by the best measure so far, and no work has begun since. */
static inline bool mt_is_between_steps(const mt_step_counter *counter) {
    return counter->counts.updates ? counter->counts.is_after_update : counter->counts.is_after_backward;
}

/* Several optimizers may share one backward pass, which an attach may have missed. They make one step. */
static inline bool mt_update_joins_last(const mt_step_counter *counter, const mt_trace *trace) {
    return counter->counts.is_after_update &&
           (counter->counts.backwards || counter->backward_depth || trace->kind.is_attached);
}

bool mt_is_update_range(const mt_trace *trace, const mt_record *event);

static inline mt_step_counts mt_counts_since(mt_step_counts now, const mt_step_counts *then) {
    now.updates -= then->updates;
    now.backwards -= then->backwards;
    now.calls -= then->calls;
    return now;
}

static inline uint64_t mt_steps_in(mt_step_counts counts) {
    return counts.updates ? counts.updates : counts.backwards ? counts.backwards : counts.calls;
}

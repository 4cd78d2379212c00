#include "trace/steps.h"

#include "base/text.h"

bool mt_is_update_range(const mt_trace *trace, const mt_record *event) {
    return (event->type == MT_RANGE_BEGIN || event->type == MT_RANGE_END) && !event->range.track &&
           mt_starts_with(mt_string(trace->reader, event->range.name), MT_RANGE_OPTIMIZER_PREFIX);
}

static mt_boundary work_begun_by(const mt_step_counter *counter, const mt_trace *trace,
                                 const mt_record *event) {
    if (event->type != MT_MARK || counter->is_in_gap || counter->backward_depth > 0)
        return MT_NO_BOUNDARY;
    uint64_t call = trace->kind.runs_on_cpu ? MT_MARK_HOST_MODULE_CALL : MT_MARK_MODULE_CALL;
    return event->mark.kind == call                     ? MT_CALL_BEGINS
           : event->mark.kind == MT_MARK_BACKWARD_BEGIN ? MT_BACKWARD_BEGINS
                                                        : MT_NO_BOUNDARY;
}

bool mt_begins_step(const mt_step_counter *counter, const mt_trace *trace, const mt_record *event) {
    bool counts_calls = !counter->counts.updates && !counter->counts.backwards;
    return work_begun_by(counter, trace, event) && (counts_calls || mt_is_between_steps(counter));
}

static mt_boundary count_mark(mt_step_counter *counter, const mt_trace *trace, const mt_record *event) {
    mt_step_counts *counts = &counter->counts;
    mt_boundary work = work_begun_by(counter, trace, event);
    if (work) {
        counts->calls += work == MT_CALL_BEGINS;
        counts->is_after_update = counts->is_after_backward = false;
    }
    counter->backward_depth += event->mark.kind == MT_MARK_BACKWARD_BEGIN;
    if (event->mark.kind == MT_MARK_GPU_BEGINS) /* The ranges that are open begin again. */
        counter->update_depth = 0;
    if (event->mark.kind != MT_MARK_BACKWARD_END || counter->backward_depth == 0 ||
        --counter->backward_depth > 0 || counter->is_in_gap)
        return work;
    counts->backwards++;
    counts->is_after_backward = true;
    return MT_BACKWARD_ENDS;
}

static mt_boundary count_update(mt_step_counter *counter, const mt_trace *trace, bool begins) {
    if (begins)
        return counter->update_depth++ == 0 && !counter->is_in_gap ? MT_UPDATE_BEGINS : MT_NO_BOUNDARY;
    if (counter->update_depth == 0 || --counter->update_depth > 0 || counter->is_in_gap)
        return MT_NO_BOUNDARY;
    counter->counts.updates += !mt_update_joins_last(counter, trace);
    counter->counts.is_after_update = true;
    return MT_UPDATE_ENDS;
}

mt_boundary mt_count_steps(mt_step_counter *counter, const mt_trace *trace, const mt_record *event) {
    if (event->type == MT_MARK)
        return count_mark(counter, trace, event);
    if (mt_is_update_range(trace, event))
        return count_update(counter, trace, event->type == MT_RANGE_BEGIN);
    if (event->type == MT_GAP_BEGIN || event->type == MT_GAP_END)
        counter->is_in_gap = event->type == MT_GAP_BEGIN;
    if (event->type == MT_GAP_END) {
        const mt_step_counts *before = &counter->counts, *gap = &event->gap_counts;
        counter->counts =
            (mt_step_counts){before->updates + gap->updates, before->backwards + gap->backwards,
                             before->calls + gap->calls, gap->is_after_update, gap->is_after_backward};
    }
    return MT_NO_BOUNDARY;
}

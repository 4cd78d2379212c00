/* Steps and phases. docs/phases-and-roles.md gives the rules.
 *
 * A phase is often known only from what follows it, so there are two stages: the builder cuts the events
 * into stretches as they come, and mt_timeline_from names and numbers them afterwards. */
#pragma once

#include "report/index/long_list.h"
#include "report/index/replay.h"
#include "report/model/model.h"

typedef enum {
    MT_BETWEEN,
    MT_IN_MODULE,
    MT_IN_BACKWARD,
    MT_IN_OPTIMIZER,
    MT_LEFT_OUT,
    MT_AFTER_SHUTDOWN
} mt_activity;

typedef struct {
    mt_activity activity;
    uint64_t start, microseconds;
    uint64_t last_request;   /* the position after its last allocation or OOM; 0 if it had none */
    uint64_t last_recompute; /* the position at which its last recomputation ended; 0 if it had none */
    uint64_t data_start;     /* between calls: where the next batch began to arrive, or MT_NEVER */
    uint64_t module;         /* the outermost */
    int64_t gradient_votes;
    bool begins_call, uses_gradients, is_checkpointed, is_eval_mode;
    bool has_loader, has_upload;
    bool ends_update, ends_in_oom;
    bool is_cut; /* by a gap, which counts its end */

    /* Of what was left out, as in mt_gap_pace. */
    bool is_after_update, is_after_backward;
    uint32_t updates, backwards, calls;
} mt_stretch;

typedef struct {
    MT_LIST(mt_stretch) stretches;
    uint64_t backward_depth, optimizer_depth;
    uint64_t optimizer_thread; /* that is in an update; 0 if that is not known */
    bool has_modules, has_backward, awaits_closure;
    int64_t allocated_at_loader;
    uint64_t microseconds; /* of the latest event */
    uint64_t gap_start, gap_microseconds;

    /* After an attach. */
    uint64_t attached_at;
    bool is_in_unmarked_backward; /* one that had begun already */
    bool is_past_first_backward, is_past_first_update, began_mid_step;
} mt_timeline_builder;

/* Give it every event of one replay. Start it zeroed. */
void mt_timeline_add(mt_timeline_builder *builder, const mt_replay *replay, const mt_event *event);

/* One phase of one step: the events from start up to end. Recomputation lies within backward spans. */
typedef struct {
    uint64_t start, end;
    uint64_t settled; /* the position at which its work was over; before the end if nothing marks that */
    uint64_t last_recompute;
    uint64_t step;
    mt_phase phase;
    bool ends_in_oom;
    bool is_left_out; /* a gap in an abridged trace, with no phases; the step is the last of those in it */
    uint64_t microseconds; /* when it began; for a data phase, perhaps earlier */
} mt_span;

typedef struct {
    MT_LIST(mt_span) spans; /* at least one, each starting where the last ends; a long list */
    uint64_t steps;         /* finished ones */
    mt_step_source source;
    uint64_t end; /* the position at which the script was over, or the trace ends */
} mt_timeline;

/* Consumes the builder. */
mt_timeline mt_timeline_from(mt_timeline_builder *builder, uint64_t events);

/* The steps that an abridged trace has in detail. Free the items. */
mt_step_ranges mt_kept_steps(const mt_timeline *timeline);

/* For an allocation in a gap: as much as its context tells. */
mt_phase mt_likely_phase(const mt_context_traits *context);

const mt_span *mt_span_of(const mt_timeline *timeline, uint64_t event_number);

/* That of the last event before the position. */
static inline const mt_span *mt_span_at(const mt_timeline *timeline, uint64_t position) {
    return mt_span_of(timeline, position ? position - 1 : 0);
}

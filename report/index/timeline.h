/* Steps and phases: names the stretches, and numbers them. docs/phases-and-roles.md gives the rules. */
#pragma once

#include "report/index/stretches.h"
#include "report/model/model.h"

/* One phase of one step: the events from start up to end. Recomputation lies within backward spans. */
typedef struct {
    uint64_t start, end;
    uint64_t settled; /* the position at which its work was over; before the end if nothing marks that */
    uint64_t step;
    uint64_t microseconds; /* when it began; for a data phase, perhaps earlier */
    mt_phase phase;
    bool ends_in_oom;
    bool is_left_out; /* a gap in an abridged trace, with no phases; the step is the last of those in it */
} mt_span;

/* Where naming can go on from once the trace has grown, since nothing before that stretch can change. */
typedef struct {
    size_t stretch; /* 0 to begin again */
    size_t spans, backwards;
    mt_span named,
        last; /* as the stretch before was named; and the last span, which a later one may extend */
    uint64_t steps, end_of_setup;
    bool is_over, has_modules, began_mid_step;
} mt_naming_point;

typedef struct {
    MT_TABLE(mt_span) spans;                        /* at least one, each starting where the last ends */
    MT_TABLE(struct { uint64_t start; }) backwards; /* the spans of that phase */
    uint64_t steps;                                 /* finished ones */
    mt_step_source source;
    uint64_t end_of_setup; /* the first event of step 1, or MT_NEVER */
    uint64_t end;          /* the position at which the script was over, or the trace ends */
    mt_tables *tables;
    bool is_current;
    mt_naming_point resume;
} mt_timeline;

/* Valid until the index advances. The host's and the GPUs' have the same steps. They differ only in that
 * events on the host, which threads make at any time, are no part of a GPU's phases. */
const mt_timeline *mt_timeline_of(mt_index *index, unsigned device);

/* The timeline of the devices whose tensors give the phases. */
const mt_timeline *mt_main_timeline(mt_index *index);

/* The steps that an abridged trace has in detail. Free the items. */
mt_step_ranges mt_kept_steps(const mt_timeline *timeline);

/* For an allocation in a gap: as much as its context tells. */
mt_phase mt_likely_phase(const mt_context_traits *context);

const mt_span *mt_span_of(const mt_timeline *timeline, uint64_t event);

/* The same, and quicker where it is that span or one soon after. */
static inline const mt_span *mt_span_from(const mt_timeline *timeline, const mt_span *span, uint64_t event) {
    enum { NEAR = 12 };
    const mt_span *last = MT_LAST(timeline->spans);
    for (int tries = 0; tries < NEAR && event >= span->start; tries++, span++)
        if (event < span->end || span == last)
            return span;
    return mt_span_of(timeline, event);
}

/* That of the last event before the position. */
static inline const mt_span *mt_span_at(const mt_timeline *timeline, uint64_t position) {
    return mt_span_of(timeline, position ? position - 1 : 0);
}

#define MT_EACH_SPAN(span, timeline) MT_EACH_IN_TABLE(span, (timeline)->tables, (timeline)->spans)

#include "report/query/timelines/slices.h"

#include "report/query/query.h"
#include "report/runs/run.h"

typedef struct {
    mt_slice_sink *sink;
    void *owner;
    const mt_query *query;
    mt_changes clock;
    size_t next_recomputation;
} slicer;

/* Events must come in order. Past the end of the script, it is the last event's. */
static uint64_t time_of(slicer *slicing, uint64_t event) {
    mt_seek(&slicing->clock, mt_smaller(event, slicing->query->timeline->end - 1) + 1);
    return slicing->clock.microseconds;
}

static void put(const slicer *slicing, mt_slice slice) {
    slicing->sink(slicing->owner, &slice);
}

static void put_recomputations(slicer *slicing, const mt_span *span) {
    const mt_intervals *all = &slicing->query->index->recomputations;
    while (slicing->next_recomputation < all->count &&
           all->items[slicing->next_recomputation].since < span->end) {
        const mt_interval *each = &all->items[slicing->next_recomputation++];
        uint64_t began = time_of(slicing, each->since),
                 ended = time_of(slicing, mt_smaller(each->until, span->end));
        put(slicing,
            (mt_slice){MT_PHASE_SLICE, mt_phase_names[MT_PHASE_RECOMPUTE], span->step, began, .end = ended});
    }
}

static void put_phases(slicer *slicing) {
    const mt_timeline *timeline = slicing->query->timeline;
    uint64_t step_began = 0, began = 0;
    MT_EACH_SPAN(span, timeline) {
        put_recomputations(slicing, span);
        uint64_t ended = time_of(slicing, mt_skip_interval(&slicing->query->index->host_runs, span->end));
        bool is_last = span->end >= timeline->end;
        put(slicing,
            (mt_slice){MT_PHASE_SLICE, span->is_left_out ? "summarised" : mt_phase_names[span->phase],
                       span->step, began, .end = ended});
        began = ended;
        if (is_last || span[1].step != span->step) {
            put(slicing, (mt_slice){MT_STEP_SLICE, NULL, span->step, step_began, .end = ended});
            step_began = ended;
        }
        if (is_last)
            return;
    }
}

static void slice(mt_query *query, mt_gpu *gpu, void *argument) {
    slicer *slicing = argument;
    uint64_t end = query->timeline->end;
    if (end == 0)
        return;
    slicing->query = query;
    slicing->clock = mt_changes_of(query->index, MT_MAX_DEVICES);
    if (gpu->has_allocator)
        put_phases(slicing);
    uint64_t last_time = time_of(slicing, end);
    MT_EACH_IN_TABLE(range, &query->index->tables, query->index->ranges.all) {
        if (range->began < end && (!range->is_dropped || range->ended >= end))
            put(slicing,
                (mt_slice){MT_RANGE_SLICE, mt_text_of(query->trace->reader, range->name), 0, range->began_at,
                           range->ended < end ? range->ended_at : last_time, range->thread, range->track});
    }
}

mt_error mt_list_slices(mt_gpu *gpu, mt_slice_sink *sink, void *owner) {
    return mt_with_query(gpu, slice, &(slicer){sink, .owner = owner});
}

#include "report/query/timelines/slices.h"

#include "report/index/revisit.h"
#include "report/runs/run.h"

typedef struct {
    mt_slice_sink *sink;
    void *owner;
    const mt_reader *reader;
    const mt_span *span; /* the open one; NULL in a program that has no phases */
    uint64_t step_began, span_began, recompute_began;
} slicer;

static void end_phase(const slicer *slicing, mt_phase phase, uint64_t began, uint64_t now) {
    const char *name = slicing->span->is_left_out ? "summarised" : mt_phase_names[phase];
    slicing->sink(slicing->owner, &(mt_slice){MT_PHASE_SLICE, name, slicing->span->step, began, .end = now});
}

static void end_recomputation(slicer *slicing, uint64_t now) {
    if (slicing->recompute_began != MT_NEVER)
        end_phase(slicing, MT_PHASE_RECOMPUTE, slicing->recompute_began, now);
    slicing->recompute_began = MT_NEVER;
}

static void end_span(slicer *slicing, bool ends_step, uint64_t now) {
    end_recomputation(slicing, now);
    end_phase(slicing, slicing->span->phase, slicing->span_began, now);
    slicing->span_began = now;
    if (!ends_step)
        return;
    slicing->sink(slicing->owner,
                  &(mt_slice){MT_STEP_SLICE, NULL, slicing->span->step, slicing->step_began, .end = now});
    slicing->step_began = now;
}

static void end_range(const slicer *slicing, const mt_open_range *range, uint64_t now) {
    if (range->name)
        slicing->sink(slicing->owner, &(mt_slice){MT_RANGE_SLICE, mt_text_of(slicing->reader, range->name), 0,
                                                  range->began, now, range->thread, range->track});
}

static void follow_phases(slicer *slicing, const mt_replay *replay, const mt_event *event) {
    uint64_t now = event->record.time;
    for (; slicing->span->end <= event->number; slicing->span++)
        end_span(slicing, slicing->span[1].step != slicing->span->step, now);
    if (replay->recomputing_since == MT_NEVER)
        end_recomputation(slicing, now);
    else if (slicing->recompute_began == MT_NEVER)
        slicing->recompute_began = now;
}

static mt_read_status slice(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu, void *argument) {
    slicer *slicing = argument;
    slicing->reader = trace->reader;
    slicing->span = gpu->uses_torch ? survey->timeline.spans.items : NULL;
    uint64_t now = 0;
    mt_replay *replay = mt_replay_begin(trace);
    for (mt_event event; replay->position < survey->timeline.end && mt_replay_next(replay, &event);) {
        now = event.record.time;
        if (slicing->span)
            follow_phases(slicing, replay, &event);
        if (event.record.type == MT_RANGE_END)
            end_range(slicing, &event.range, now);
    }
    if (slicing->span)
        end_span(slicing, true, now);
    for (size_t i = replay->ranges.count; i-- > 0;)
        end_range(slicing, &replay->ranges.items[i], now);
    return mt_replay_end(replay);
}

mt_error mt_list_slices(mt_gpu *gpu, mt_slice_sink *sink, void *owner) {
    return mt_revisit(gpu, slice, &(slicer){sink, owner, .recompute_began = MT_NEVER});
}

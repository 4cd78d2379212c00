#include "tools/steps.h"

#include "report/index/index.h"
#include "report/runs/run.h"
#include "trace/copy.h"

#include <stdio.h>
#include <unistd.h>

/* More than this many backward passes with no update are not micro-batches: the update is compiled. */
enum { MOST_MICRO_BATCHES = 256 };

typedef struct mt_followed {
    mt_index *index;
    bool has_left_without_gpu;
} followed;

/* NULL unless it has used a GPU and can be read. */
static mt_index *catch_up(mt_follower *follower, const char *path) {
    path = mt_intern(path);
    followed *trace = MT_ROW(follower->traces, follower->paths, path);
    if (trace->has_left_without_gpu)
        return NULL;
    trace->index = trace->index ? trace->index : mt_new_index(path);
    if (mt_advance_index(trace->index) != MT_READ_OK)
        return NULL;
    if (trace->index->trace.has_gpu)
        return trace->index;
    if (mt_has_exited(trace->index->trace.reader)) { /* A job may have thousands of workers in turn. */
        mt_index_free(trace->index);
        *trace = (followed){.has_left_without_gpu = true};
    }
    return NULL;
}

static bool may_yet_update(const mt_index *index, const mt_timeline *timeline) {
    return timeline->source != MT_STEPS_BY_OPTIMIZER &&
           mt_number_property(index->trace.reader, "has_optimizer", 0) &&
           (timeline->source != MT_STEPS_BY_BACKWARD || timeline->steps <= MOST_MICRO_BATCHES);
}

mt_progress mt_progress_of(mt_follower *follower, const char *trace) {
    mt_index *index = catch_up(follower, trace);
    mt_progress progress = {.index = index};
    if (!index)
        return progress;
    const mt_timeline *timeline = mt_main_timeline(index);
    bool has_steps = !may_yet_update(index, timeline);
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++) {
        const mt_device_facts *facts = index->devices.facts[device];
        if (!facts)
            continue;
        progress.ooms += facts->ooms.count;
        progress.uses_gpu |= facts->last.allocations > 0;
        progress.changes += has_steps ? facts->changes + facts->last.frees : 0;
    }
    if (has_steps) {
        progress.counts_calls = timeline->source == MT_STEPS_BY_MODULE;
        progress.finished = timeline->steps;
        progress.has_next_begun = MT_LAST(timeline->spans)->step > progress.finished;
    }
    return progress;
}

void mt_keep_steps(mt_follower *follower, const char *trace, uint64_t steps, bool keeps_ooms) {
    bool has_ooms = mt_progress_of(follower, trace).ooms > 0;
    mt_index *index = catch_up(follower, trace);
    const mt_timeline *timeline = index ? mt_main_timeline(index) : NULL;
    if (!timeline || MT_LAST(timeline->spans)->step <= steps || may_yet_update(index, timeline) ||
        (keeps_ooms && has_ooms) || mt_reader_lost_events(index->trace.reader) > 0)
        return;
    const mt_span *first_unwanted = &timeline->spans.items[MT_COUNT_BELOW(timeline->spans, step, steps + 1)];
    const char *draft = mt_format("%s.cut", trace);
    if (!mt_copy_start(index->trace.reader, first_unwanted->start, draft) || rename(draft, trace) != 0)
        unlink(draft);
}

void mt_follower_free(mt_follower *follower) {
    MT_EACH(trace, follower->traces)
        mt_index_free(trace->index);
    free(follower->traces.items);
    mt_keys_free(&follower->paths);
}

#include "report/query/moments/snapshot.h"

#include "report/query/moments/segments.h"
#include "report/query/roles.h"

typedef struct {
    mt_snapshot *snapshot;
    unsigned device;
    const mt_life_listener *rider;
} pass;

static void on_event(void *owner, const mt_replay *replay, const mt_event *event) {
    const pass *through = owner;
    mt_snapshot *snapshot = through->snapshot;
    if (through->rider)
        through->rider->on_event(through->rider->owner, replay, event);
    if (replay->position != snapshot->position)
        return;
    snapshot->microseconds = event->record.time;
    snapshot->is_recomputing = replay->recomputing_since != MT_NEVER;
    snapshot->totals = replay->totals[through->device];
    snapshot->has_layout = mt_lay_out_segments(replay, through->device, &snapshot->segments);
    mt_watch_moment(&snapshot->samples);
    for (size_t i = 0; i < replay->ranges.count; i++)
        *MT_APPEND(snapshot->ranges) = replay->ranges.items[i];
    for (const mt_block *block = replay->cuda_allocations.oldest; block; block = block->newer)
        if (!block->is_segment && replay->trace->contexts[block->context].facts->device == through->device)
            *MT_APPEND(snapshot->holdings) =
                (mt_holding){block->size, block->born, block->context, block->range, block->kind};
}

static void on_sample(void *owner, const mt_replay *replay, const mt_record *sample) {
    mt_watch_sample(&((pass *)owner)->snapshot->samples, replay, sample);
}

static void on_life(void *owner, mt_life *life) {
    const pass *through = owner;
    if (through->rider)
        through->rider->on_life(through->rider->owner, life);
    if (mt_is_live_at(life, through->snapshot->position))
        *MT_APPEND(through->snapshot->lives) = *life;
}

static int by_birth(const void *a, const void *b) {
    return mt_compare(((const mt_life *)a)->born, ((const mt_life *)b)->born);
}

mt_read_status mt_take_snapshot(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                                uint64_t position, const mt_life_listener *rider, mt_snapshot *snapshot) {
    *snapshot = (mt_snapshot){.position = position};
    if (position == 0)
        mt_watch_moment(&snapshot->samples);
    const mt_life_listener listener = {&(pass){snapshot, device, rider}, on_event, on_sample, on_life};
    mt_read_status status = mt_follow_lives(trace, timeline, device, &listener, &snapshot->hindsight);
    if (snapshot->samples.moments.count == 0) /* The file has changed since the survey. */
        return status == MT_READ_OK ? MT_READ_CUT : status;
    MT_SORT(snapshot->lives, by_birth);
    for (size_t i = 0; i < snapshot->lives.count; i++)
        mt_assign_role(trace, timeline, &snapshot->hindsight, &snapshot->lives.items[i]);
    return status;
}

void mt_snapshot_free(mt_snapshot *snapshot) {
    free(snapshot->lives.items);
    free(snapshot->holdings.items);
    free(snapshot->ranges.items);
    free(snapshot->samples.moments.items);
    mt_segments_free(&snapshot->segments);
    mt_hindsight_free(&snapshot->hindsight);
}

const mt_life *mt_life_born(const mt_snapshot *snapshot, uint64_t born) {
    return bsearch(&(mt_life){.born = born}, snapshot->lives.items, snapshot->lives.count, sizeof(mt_life),
                   by_birth);
}

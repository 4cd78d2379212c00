/* The second pass: all that is live at one position, each tensor with its role. */
#pragma once

#include "report/index/lives.h"
#include "report/query/moments/samples.h"

/* A CUDA allocation that is neither a tensor nor a segment. */
typedef struct {
    uint64_t size, born;
    uint32_t context, range;
    mt_memory_kind kind;
} mt_holding;

typedef struct {
    uint64_t position, microseconds;
    bool is_recomputing;
    mt_totals totals;
    MT_LIST(mt_life) lives; /* oldest first */
    MT_LIST(mt_holding) holdings;
    mt_open_ranges ranges;
    bool has_layout;
    mt_segments segments;
    mt_sample_watch samples; /* of this one moment */
    mt_hindsight hindsight;
} mt_snapshot;

/* The rider, if any, hears the same events and lives. Free the snapshot whatever the status. */
mt_read_status mt_take_snapshot(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                                uint64_t position, const mt_life_listener *rider, mt_snapshot *snapshot);
void mt_snapshot_free(mt_snapshot *snapshot);

/* The live tensor that was born by that event. */
const mt_life *mt_life_born(const mt_snapshot *snapshot, uint64_t born);

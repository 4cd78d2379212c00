/* The second pass: the tensors live at one position, each with the facts of its whole life. */
#pragma once

#include "report/replay/timeline.h"

/* What the job said a block is. */
typedef struct {
    mt_label_kind kind; /* 0 if it said nothing */
    uint32_t module, shape;
    bool is_final; /* given after setup, when requires_grad has settled */
} mt_label;

typedef struct {
    uint64_t size, born, died; /* died is MT_NEVER if it outlived the script */
    uint32_t context, shape, range;
    mt_label label;
    bool is_uploaded;
    bool outlived_recompute;
    uint64_t last_walk; /* the last labelling walk before it died; 0 if there was none */
    mt_role role;       /* left for mt_assign_roles */
} mt_life;

/* The blocks of one context and shape that the latest walk to label any of them did label. */
typedef struct {
    uint64_t born;
    mt_label label;
} mt_precedent;

typedef struct {
    uint64_t walk;
    MT_LIST(mt_precedent) blocks;
    size_t matched; /* left for mt_assign_roles */
} mt_precedents;

/* A CUDA allocation that is neither a tensor nor a segment. */
typedef struct {
    uint64_t size, born;
    uint32_t context, range;
    mt_memory_kind kind;
} mt_holding;

typedef struct {
    bool exists;
    mt_record record;
    int64_t accounted; /* when it was taken */
} mt_sample;

/* Whether it has the process's own figure. */
static inline bool mt_is_whole(const mt_sample *sample) {
    return sample->exists && sample->record.sample.gap == MT_SAMPLE_WHOLE;
}

typedef struct {
    uint64_t position, microseconds;
    bool is_recomputing;
    mt_totals totals;
    MT_LIST(mt_life) lives; /* oldest first */
    MT_LIST(mt_holding) holdings;
    mt_open_ranges ranges;
    bool has_layout;
    mt_segments segments;
    mt_sample first, before, after; /* one with the process's figure wins over any without */

    mt_index precedent_index; /* by mt_origin */
    MT_LIST(mt_precedents) precedents;
    mt_index batch_stacks; /* Python stacks that allocate in data phases */
} mt_snapshot;

static inline uint64_t mt_origin(uint32_t context, uint32_t shape) {
    return (uint64_t)context << 32 | shape;
}

/* Free the snapshot whatever the status. */
mt_read_status mt_take_snapshot(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                                uint64_t position, mt_snapshot *snapshot);
void mt_snapshot_free(mt_snapshot *snapshot);

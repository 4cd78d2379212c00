/* One pass over a trace's events that knows just enough to abridge it: what is live, and where steps begin.
 * It runs inside the job, so running out of memory is only a failure.
 *
 * A position is the bytes of events before a record, so a stretch's length is what keeping it costs. */
#pragma once

#include "base/map.h"
#include "trace/abridge/source.h"

/* Something that one record begins and another ends: a block, a mapping, a range or a backward pass. */
typedef struct {
    uint64_t key, born, size;
    uint8_t device;
    bool is_tensor, is_direct, is_pooled;

    /* The caller's. */
    bool is_kept;
    uint8_t amendments;
    uint16_t labels;
    uint32_t labelled_in;
} mt_held;

typedef struct {
    uint64_t allocated, allocations;
    uint64_t segments, direct, pooled, pools;
    bool pools_serve_tensors;
    mt_gap_totals recent; /* since the caller last cleared it */
    bool has_recent;
} mt_walk_device;

typedef enum { MT_NO_EFFECT, MT_OPENS, MT_AMENDS, MT_CLOSES } mt_effect;

enum { MT_MOST_OPEN = 128 };

typedef struct {
    /* Set by mt_walk_read. */
    mt_record record;
    uint64_t position;
    bool begins_step;

    /* Set by mt_walk_apply. */
    mt_effect effect;
    mt_held *held; /* unless it has no effect; valid until the next record */
    bool is_new_tensor;
    bool is_refusal; /* the OOM of a tensor, and not of a call to CUDA on the way */

    bool is_in_gap; /* one that an earlier abridgement left */
    mt_gap_pace pace;
    mt_walk_device devices[MT_MAX_DEVICES];
    unsigned devices_end; /* above each that is used, the host apart */
    int error;            /* why the walk ended early */

    const mt_source *source;
    mt_map live;
    mt_held open[MT_MOST_OPEN], closed;
    size_t open_count, backward_depth, update_depth;
    uint64_t next_position;
    bool has_gpu_tensor;
    mt_cursor cursor;
} mt_walk;

/* NULL if memory ran out. */
mt_walk *mt_walk_begin(const mt_source *source);

/* Each record is read and then applied, so that the caller can act on the state before it. */
bool mt_walk_read(mt_walk *walk);
void mt_walk_apply(mt_walk *walk);

/* Calls back for all that is still held. */
void mt_walk_visit(mt_walk *walk, void (*visit)(void *owner, const mt_held *held), void *owner);

/* Frees the walk. False with errno set if it ended early. */
bool mt_walk_end(mt_walk *walk);

/* What lies between two readings of a walk's pace. */
static inline mt_gap_pace mt_pace_since(mt_gap_pace now, const mt_gap_pace *then) {
    now.updates -= then->updates;
    now.backwards -= then->backwards;
    now.calls -= then->calls;
    return now;
}

/* By the best measure that the job has shown, as a report counts them. */
static inline uint64_t mt_steps_in(mt_gap_pace pace) {
    return pace.updates ? pace.updates : pace.backwards ? pace.backwards : pace.calls;
}

/* Plays a trace's events in order and keeps the live set. Memory is bounded by that set.
 *
 * Events are numbered from 0. A *position* is how many have been applied. Measurements, which a
 * timer may put anywhere, are not numbered or returned, so that they cannot change a timeline.
 *
 * A trace has two views, with positions of their own. The GPUs' view leaves out the host's blocks, and all
 * from before CUDA was used. The host's has them, as the tensors of one more device. */
#pragma once

#include "report/index/contexts.h"
#include "report/index/ranges.h"
#include "report/index/totals.h"

#define MT_NEVER UINT64_MAX

typedef enum {
    MT_OTHER_EVENT,
    MT_TENSOR_BORN,
    MT_TENSOR_DIED,
    MT_TENSOR_REFUSED, /* an OOM that the job saw; not a CUDA failure that the allocator got round */
} mt_event_meaning;

typedef struct {
    mt_record record;
    uint64_t number;
    mt_event_meaning meaning;
    mt_block *block; /* the tensor born, dead, labelled or uploaded, if it is known */
    const mt_context_traits
        *context;        /* of a birth, death, refusal, CUDA allocation or free, or failed call */
    mt_open_range range; /* the user's that began or ended, if it has a name */
} mt_event;

typedef struct mt_replay mt_replay;

struct mt_replay {
    const mt_trace *trace;
    uint64_t position;
    uint64_t recomputing_since; /* the event that began the current recomputation, or MT_NEVER */
    bool is_before_gpu;
    bool is_restating; /* what was live at an attach is not all known yet */
    bool is_in_gap;    /* so the live set and the totals lack what did not outlive it */
    mt_totals totals[MT_MAX_DEVICES];
    mt_blocks tensors;
    mt_blocks cuda_allocations; /* those that are not tensors */
    mt_blocks mappings;         /* of segments */
    mt_open_ranges ranges;

    /* The caller's, if it wants NVML's samples or the host's records. */
    void (*on_sample)(void *listener, const mt_replay *replay, const mt_record *sample);
    void (*on_host)(void *listener, const mt_record *record); /* in either view */
    void *listener;

    uint64_t captures;
    uint64_t undecided; /* CUDA allocations that may yet turn out to be segments */
    bool has_direct_tensors, skims_gpu;
    uint64_t pass;              /* of the latest birth, while skimming */
    uint64_t allocators_latest; /* the address of the last CUDA allocation that it made */
    bool is_between_totals_and_block;
    mt_plain_block ahead[128];
    const mt_plain_block *next, *ahead_end;
    mt_cursor cursor;
};

mt_replay *mt_replay_begin(const mt_trace *trace);

/* The event's block is valid until the next call. */
bool mt_replay_next(mt_replay *replay, mt_event *event);

/* Frees the replay, and says whether the events so far could be read. */
mt_read_status mt_replay_end(mt_replay *replay);

static inline bool mt_is_measurement(mt_record_type type) {
    return type == MT_POOL_RESERVED || type == MT_SAMPLE;
}

/* Whether such a context's allocations are among those that give the phases. */
static inline bool mt_sets_pace(const mt_trace *trace, const mt_context *context) {
    return (context->device == MT_HOST_DEVICE) == (trace->is_host_view && trace->runs_on_cpu);
}

static inline bool mt_may_be_for_segment(const mt_context_traits *context) {
    return context->is_by_allocator || !context->facts->native;
}

/* Whether it is one that a timeline of its context's device shows. A new segment is left to its first tensor,
 * before which it may pass for a library's. */
static inline bool mt_is_change(const mt_event *event) {
    mt_record_type type = event->record.type;
    return event->meaning != MT_OTHER_EVENT || (type == MT_CUDA_FREE && event->context) ||
           (type == MT_CUDA_ALLOC && !mt_may_be_for_segment(event->context));
}

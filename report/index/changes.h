/* A device's totals at any position. Checkpoints hold them where each page begins, and wherever anything but
 * a tensor changes them. The rows give what lies between. */
#pragma once

#include "report/index/rows.h"

typedef struct mt_index mt_index;

typedef enum {
    MT_BEFORE_EVENT, /* these two are no change that a timeline shows */
    MT_AFTER_EVENT,
    MT_LIBRARY_CHANGE,
    MT_OOM_CHANGE,
    MT_GAP_PEAK,
    MT_GAP_LEVEL, /* what was allocated when the gap ended */
    MT_TENSOR_BORN,
    MT_TENSOR_DIED,
} mt_change_kind;

typedef struct {
    uint64_t event;
    unsigned device;
    mt_change_kind kind;
    uint64_t bytes;    /* an OOM's request, or a gap's peak or level */
    uint64_t reserved; /* the most in a gap */
    mt_totals totals;
} mt_checkpoint;

typedef MT_TABLE(mt_checkpoint) mt_checkpoints;

/* For the event that is being read. */
mt_checkpoint *mt_add_checkpoint(mt_index *index, const mt_live_set *live, unsigned device,
                                 mt_change_kind kind);
void mt_add_gap_checkpoints(mt_index *index, const mt_live_set *live, const mt_record *event);

/* Goes through a trace's events, with one device in mind. */
typedef struct {
    uint64_t position, microseconds;
    mt_totals totals; /* its count and digest of allocations are right only after mt_seek */
    mt_change_kind kind;
    const mt_row *row;               /* of a tensor's birth or death: its address, size and context */
    const mt_checkpoint *checkpoint; /* of any other change */

    const mt_index *index;
    const mt_context_traits *contexts;
    unsigned device;
    bool counts_requests;
    const uint32_t *links;
    const uint16_t *delays;
    const mt_row *tables[MT_DEATH_OF_LONG_LIVED]; /* that each kind of link leads to */
    const mt_long_row *long_rows;
    const uint64_t *next_pause;
    uint64_t page_start, page_end, checkpoint_event;
    size_t next_page, next_checkpoint;
} mt_changes;

/* At position 0. */
mt_changes mt_changes_of(const mt_index *index, unsigned device);

/* Goes forward to a position, passing over whole pages. */
void mt_seek(mt_changes *changes, uint64_t position);

/* The position after the last event that had happened by then. */
uint64_t mt_position_at(const mt_index *index, uint64_t microseconds);

bool mt_turn_page(mt_changes *changes);
void mt_apply_checkpoints(mt_changes *changes, bool is_after_event);

/* Applies one event. False at the end. */
static inline bool mt_next_change(mt_changes *changes) {
    if (changes->position == changes->page_end && !mt_turn_page(changes))
        return false;
    bool has_checkpoint = changes->position == changes->checkpoint_event;
    if (has_checkpoint)
        mt_apply_checkpoints(changes, false);
    uint64_t slot = changes->position - changes->page_start;
    uint16_t delay = changes->delays[slot];
    changes->microseconds = delay == MT_LONG_DELAY ? *changes->next_pause++ : changes->microseconds + delay;
    uint32_t link = changes->links[slot] % (1 << MT_LINK_BITS), place = changes->links[slot] >> MT_LINK_BITS;
    const mt_row *row = link == MT_NO_ROW                ? NULL
                        : link == MT_DEATH_OF_LONG_LIVED ? &changes->long_rows[place].row
                                                         : &changes->tables[link][place];
    changes->kind = MT_AFTER_EVENT;
    if (row && changes->contexts[row->context].device == changes->device) {
        int64_t change = link == MT_BIRTH ? (int64_t)row->size : -(int64_t)row->size;
        changes->kind = link == MT_BIRTH ? MT_TENSOR_BORN : MT_TENSOR_DIED;
        changes->row = row;
        mt_count_tensor(&changes->totals, change, changes->contexts[row->context].is_older);
        if (row->is_direct)
            mt_count_direct_tensor(&changes->totals, change, row->kind);
        if (changes->counts_requests && link == MT_BIRTH && row->is_counted)
            mt_count_request(&changes->totals, row->size);
    }
    if (has_checkpoint)
        mt_apply_checkpoints(changes, true);
    changes->position++;
    return true;
}

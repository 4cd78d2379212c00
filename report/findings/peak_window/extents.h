/* The parts of a run that are looked at tensor by tensor: where each phase was at its fullest, and where
 * it all ended. Whatever is changed, the new peak is in one of them, and their size is bounded.
 *
 * A *slot* numbers the positions that lie in them, in order. */
#pragma once

#include "report/query/query.h"

typedef struct {
    uint64_t from, to; /* positions, both included */
    size_t first_slot;
} mt_extent;

typedef struct {
    MT_LIST(mt_extent) list; /* in order, and apart; free the items */
    size_t slots;
} mt_extents;

mt_extents mt_choose_extents(const mt_query *query);

/* The first at or after a position; `slots` if there is none. */
size_t mt_slot_from(const mt_extents *extents, uint64_t position);
uint64_t mt_position_of(const mt_extents *extents, size_t slot);

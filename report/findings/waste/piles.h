/* Piles: the tensors that one line has made in many steps or calls, none of which is freed. They are looked
 * for in place of a rising total, so that state made in step 1 and batches of varying shape do not count. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

/* The moment at which to look, and whether a *tick* is a step or a module call within one. */
typedef struct {
    uint64_t position;
    bool is_end, counts_calls;
    int64_t room_for_deques; /* unless 0, a pile is left out if it is in a deque that fits in so many bytes */
} mt_viewpoint;

/* The live tensors of one context. */
typedef struct {
    int64_t bytes, first_bytes;
    uint64_t count, ticks, first_tick, last_tick, longest_gap;
    const mt_allocation *oldest, *newest;
    int64_t rate;      /* in bytes a tick; 0 unless it grows */
    bool is_ascent;    /* it is one tensor that is copied into a larger one each time, as by torch.cat */
    bool multiplies;   /* each step replaces its tensors, with more of them than the step before */
    bool is_like_main; /* in its line and shape, which stands in for a holder that no search reached */
} mt_pile;

typedef struct {
    mt_viewpoint view;
    uint64_t held_at;      /* the moment at which to ask for their holders */
    mt_pile *list;         /* by context; free it */
    const mt_pile *main;   /* the one that grows fastest */
    const char *container; /* the path of the variable that holds the main pile, or NULL */
    int64_t rate, bytes;   /* of all that grow, and of all else in that container */
} mt_piles;

mt_piles mt_find_piles(const mt_peak_window *window, mt_viewpoint view);

bool mt_is_in_container(const mt_peak_window *window, const mt_piles *piles, const mt_allocation *allocation);

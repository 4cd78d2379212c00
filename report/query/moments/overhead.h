/* All that a process holds on a card beside its tensors. */
#pragma once

#include "report/query/moments/state.h"

/* Fills in the terms of the account, and who holds the libraries' share. */
void mt_account_for_overhead(const mt_query *query, const mt_state *state, int64_t capacity, bool with_stacks,
                             mt_moment *moment);

/* Fills in the largest hole, and on request the segments, with each block's role and site. */
void mt_add_segments(const mt_query *query, mt_state *state, bool keeps_segments, mt_moment *moment);

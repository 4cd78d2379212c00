/* All that a process holds on a card beside its tensors. */
#pragma once

#include "report/query/moments/snapshot.h"

/* Fills in the terms of the account, and who holds the libraries' share. */
void mt_account_for_overhead(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                             int64_t capacity, bool with_stacks, mt_moment *moment);

/* Gives the moment the snapshot's segments, with each block's role and site. */
void mt_take_segments(const mt_trace *trace, mt_snapshot *snapshot, mt_moment *moment);

/* Sums a snapshot's tensors by role, dtype, site, module and shape. */
#pragma once

#include "report/query/moments/snapshot.h"

mt_moment mt_break_down(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                        bool with_stacks);

/* From the id of a shape, which may be 0. */
mt_tensor_kind mt_tensor_kind_of(const mt_reader *reader, uint64_t id, mt_role role);

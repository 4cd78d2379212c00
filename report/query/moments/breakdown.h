/* Sums the tensors of one moment by role, dtype, site, module and shape. */
#pragma once

#include "report/query/moments/state.h"

mt_moment mt_break_down(const mt_query *query, const mt_state *state, bool with_stacks);

/* From the id of a shape, which may be 0. */
mt_tensor_kind mt_tensor_kind_of(const mt_reader *reader, uint64_t id, mt_role role);

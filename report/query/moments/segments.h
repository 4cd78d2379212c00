/* Where the tensors lie in the caching allocator's segments. */
#pragma once

#include "report/query/moments/state.h"

/* Largest hole first. Their blocks are listed only on request, and have no sites. False, and no segments,
 * unless they add up to PyTorch's own count: without CUPTI expandable ones are unseen, and CUDA's pools show
 * no layout. */
bool mt_lay_out_segments(const mt_query *query, mt_state *state, bool with_blocks, mt_segments *segments);

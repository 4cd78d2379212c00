/* Where the tensors lie in the caching allocator's segments. */
#pragma once

#include "report/index/replay.h"
#include "report/model/model.h"

/* Largest hole first, with roles and sites left blank. False, and no segments, unless they add up to
 * PyTorch's own count: without CUPTI expandable ones are unseen, and CUDA's pools show no layout. */
bool mt_lay_out_segments(const mt_replay *replay, unsigned device, mt_segments *segments);

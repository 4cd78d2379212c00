/* What `memtrace top` shows of one device. The index is still growing, and its ending has been judged. */
#pragma once

#include "report/model/live.h"
#include "report/query/allocations.h"

/* The figures that are quick to find: all but the breakdown of a peak. */
void mt_update_live_gpu(const mt_query *query, mt_live_gpu *gpu);

/* Its cost depends on the live tensors and the latest steps. Keep `known` from one call to the next, for as
 * long as the index does not begin again. */
void mt_break_down_latest_peak(mt_query *query, mt_long_lived *known, bool with_sites, mt_live_gpu *gpu);

void mt_live_gpu_free(mt_live_gpu *gpu);

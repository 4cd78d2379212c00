/* The latest steps of a growing trace, at a cost that does not depend on how many came before. */
#pragma once

#include "report/model/live.h"
#include "report/query/query.h"

/* Replaces the GPU's recent peaks. */
void mt_list_recent_steps(const mt_query *query, mt_live_gpu *gpu);

/* The peak of the last finished step, or of the one under way if that is much higher; or an OOM that the job
 * has not got past. */
uint64_t mt_latest_peak(const mt_query *query);

/* The bytes that each step adds, if memory is rising steadily; otherwise 0. Where steps are module calls they
 * may be tokens, so a rise that a KV cache of that size would explain does not count. */
int64_t mt_recent_rise(const mt_query *query, int64_t kv_cache);

/* The first event of a step, or of the next that there is. */
uint64_t mt_start_of_step(const mt_timeline *timeline, uint64_t step);

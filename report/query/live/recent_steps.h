/* The latest steps of a growing trace, at a cost that does not depend on how many came before. */
#pragma once

#include "report/model/live.h"
#include "report/query/allocations.h"
#include "report/query/query.h"

/* Replaces the GPU's recent peaks. */
void mt_list_recent_steps(const mt_query *query, mt_live_gpu *gpu);

/* The peak of the last finished step, or of the one under way if that is much higher; or an OOM that the job
 * has not got past. */
uint64_t mt_latest_peak(const mt_query *query);

/* The bytes that recent steps have each added in roles that never leak, as L-BFGS does to its history. */
int64_t mt_rate_of_state(const mt_allocations *live, uint64_t step);

/* The bytes that each step adds, if memory is rising steadily; otherwise 0. A rise that the GPU's rate of
 * state would explain does not count. Where steps are module calls, nor does a small one or a KV cache's. */
int64_t mt_recent_rise(const mt_query *query, const mt_live_gpu *gpu);

/* The first event of a step, or of the next that there is. */
uint64_t mt_start_of_step(const mt_timeline *timeline, uint64_t step);

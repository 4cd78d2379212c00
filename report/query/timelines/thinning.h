/* Chooses the points that stand for a run, however long it is.
 *
 * A short run keeps every change. A long one keeps every change in the steps around its bookmarks, and is
 * elsewhere cut into buckets, of each of which it keeps the highest, the lowest, the most reserved and an
 * OOM. */
#pragma once

#include "report/index/lives.h"
#include "report/index/survey.h"
#include "report/model/history.h"

/* One pass, which also gains the hindsight. Sets the history's points, all but their roles and NVML's terms,
 * and its bookmarks' points. There are about `budget` at most; with none, the bookmarks alone. */
mt_read_status mt_choose_points(const mt_trace *trace, const mt_survey *survey, unsigned device,
                                size_t budget, mt_history *history, mt_hindsight *hindsight);

/* Chooses the points that stand for a run, however long it is.
 *
 * A short run keeps every change. A long one keeps every change in the steps around its bookmarks, and is
 * elsewhere cut into buckets, of each of which it keeps the highest, the lowest, the most reserved and an
 * OOM. */
#pragma once

#include "report/model/history.h"
#include "report/query/query.h"

/* Sets the history's points, with their times and totals alone, and its bookmarks' points. There are about
 * `budget` at most; with none, the bookmarks alone. */
void mt_choose_points(const mt_query *query, size_t budget, mt_history *history);

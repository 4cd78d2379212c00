/* The moments of a run that are worth going to by name. */
#pragma once

#include "report/model/history.h"
#include "report/query/query.h"

/* Adds them after the report's own, those that matter most first. Their points are left for the thinning. */
void mt_add_bookmarks(const mt_query *query, const mt_gpu *gpu, mt_history *history);

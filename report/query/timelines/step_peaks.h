#pragma once

#include "report/model/history.h"
#include "report/query/query.h"

/* Gives the history a point at each step's peak, after its empty start. A point's cache is what makes up the
 * most that was reserved in its step. Setup has a point only in a run with no steps. */
void mt_choose_step_peaks(const mt_query *query, mt_history *history);

/* Whether a job lived to its end, from how each of its processes ended.
 *
 * DataLoaders' workers do not count, and nor do helpers: processes such as a Pool's, an evaluator or a
 * server, that the job stopped, or whose end it saw and still exited with 0. */
#pragma once

#include "report/index/index.h"
#include "report/model/model.h"

/* Sets is_helper in each log. */
void mt_mark_helpers(const mt_host_logs *logs);

/* Fills in the report's deaths and doubts. */
void mt_judge_endings(const mt_host_logs *logs, mt_report *report);

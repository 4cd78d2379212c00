/* Whether a job lived to its end, from how each of its processes ended.
 *
 * DataLoaders' workers do not count, and nor do helpers: processes such as a Pool's, an evaluator or a
 * server, that the job stopped, or whose end it saw and still exited with 0. */
#pragma once

#include "report/query/hosts/machine.h"

/* Sets is_helper in each log. */
void mt_mark_helpers(const mt_host_logs *logs);

/* Fills in the report's deaths and doubts. */
void mt_judge_endings(const mt_host_logs *logs, mt_report *report);

enum { MT_SHORTLY_BEFORE = 300000 }; /* how long before a process's last record, in microseconds */

/* The process that was killed first, or NULL. Settles unknown endings. `all` are the logs of every host. */
const mt_host_log *mt_find_victim(const mt_machine *machine, const mt_host_logs *all);

/* Whether RAM was short when the process ended. */
bool mt_was_near_limit(const mt_machine *machine, const mt_host_log *log);

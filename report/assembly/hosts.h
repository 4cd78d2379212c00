/* From the logs of a run's traces to the report's host and its findings. */
#pragma once

#include "base/text.h"
#include "report/index/host_log.h"

/* Also settles how each of the report's processes ended. */
mt_error mt_add_hosts(const mt_host_logs *logs, bool with_stacks, mt_report *report);

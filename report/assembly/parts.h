/* The parts of a report: an entry for each device, and the host. */
#pragma once

#include "report/assembly/report.h"

/* If the device lacks the moment that was asked for, `no_moment` gets the reason, if it has none yet. */
void mt_fill_entry(mt_query *query, const mt_report_request *request, mt_gpu *gpu, mt_error *no_moment);

/* Adds the host and its findings. Also settles how each of the report's processes ended. */
mt_error mt_add_hosts(const mt_host_logs *logs, bool with_stacks, mt_report *report);

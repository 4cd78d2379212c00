/* One device's entry in a report. */
#pragma once

#include "report/assembly/report.h"

/* If the device lacks the moment that was asked for, `no_moment` is told why, unless it is set. */
void mt_fill_entry(mt_query *query, const mt_report_request *request, mt_gpu *gpu, mt_error *no_moment);

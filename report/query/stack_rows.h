/* Sums what is live at one moment by stack and role, as a flamegraph needs it. */
#pragma once

#include "report/model/history.h"

/* For a history that has only one moment. The rows are largest first; free their items. */
mt_stack_rows mt_sum_by_stack(const mt_history *history);

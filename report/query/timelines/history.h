/* Builds a GPU's history, in memory that is bounded by a budget and the live set. */
#pragma once

#include "base/text.h"
#include "report/model/history.h"

typedef struct {
    size_t points; /* about as many as there may be; 0 for the report's own moment alone, which the GPU must
                      have */
    size_t groups; /* likewise; 0 for totals by role alone */
    bool with_native;
    bool is_of_steps; /* a point for each step's peak instead, however many: see step_peaks.h */
} mt_history_budget;

/* Replaces any history that it has. */
mt_error mt_add_history(mt_gpu *gpu, mt_history_budget budget);

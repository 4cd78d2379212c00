/* Advice in the words of the job's own framework, by the CURE rows of base/frameworks. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

/* What a row's {n} and {m} stand for: the new size, and the new count of micro-batches. */
typedef struct {
    int64_t n, m;
} mt_terms;

/* Whether a framework that ran has a row of that kind. Plain PyTorch's count only if `or_plain`. */
bool mt_has_terms(const mt_peak_window *window, const char *kind, bool or_plain);

/* Sets the advice's action, setting and value, by its kind. `action` is in no framework's words. */
void mt_put_in_terms(const mt_peak_window *window, mt_advice *advice, const char *action, mt_terms terms);

/* Whether a Python frame of the job's is in a path that has this. */
bool mt_has_run(const mt_peak_window *window, const char *file);

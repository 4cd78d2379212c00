/* Runs the rules, and puts what they find in order. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

/* After any OOM's findings have been added. */
void mt_apply_rules(const mt_peak_window *window, mt_gpu *gpu);

/* Fills in the report's one list, from its devices', its hosts' and those that concern several ranks. */
void mt_rank_findings(mt_report *report);

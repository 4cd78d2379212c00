/* The dry runs that one verdict takes: with the card's limit, past it after an OOM, and with skewed routing
 * for a mixture of experts. */
#pragma once

#include "report/model/verdict.h"
#include "tools/fit/dry_run.h"

typedef struct {
    mt_verdict verdict;
    mt_report capped, whole, skewed;
} mt_trial;

/* Records to the folder, which exists. Close the trial whatever the result, and do not move it. */
mt_error mt_try_job(mt_dry_run dry_run, const char *folder, mt_trial *trial);
void mt_close_trial(mt_trial *trial);

void mt_move_traces(const char *from, const char *to);

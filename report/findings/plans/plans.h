/* Finds the least disruptive sets of changes that bring a job's tensors within its card. */
#pragma once

#include "report/findings/plans/changes.h"

/* Fills in the GPU's plans and its cures, and else why there are none. */
void mt_make_plans(const mt_peak_window *window, mt_gpu *gpu);

/* The next smaller batch that accumulation can make up for; it has no text if there is none. */
mt_advice mt_advise_micro_batches(const mt_peak_window *window, const mt_gpu *gpu);

/* Adds each of these changes that the job can take and that saves enough, after the finding's own advice. */
void mt_offer_changes(const mt_peak_window *window, const mt_gpu *gpu, mt_finding *finding,
                      const mt_change *changes, size_t count);

#define MT_OFFER_CHANGES(window, gpu, finding, ...)                                                          \
    mt_offer_changes(window, gpu, finding, (const mt_change[]){__VA_ARGS__},                                 \
                     sizeof((const mt_change[]){__VA_ARGS__}) / sizeof(mt_change))

/* Each rule looks at one device's window, and adds at most one finding. docs/findings.md gives them in words.
 */
#pragma once

#include "report/findings/what_if/advice.h"

typedef void mt_rule(const mt_peak_window *window, mt_gpu *gpu);

mt_rule mt_find_duplicate_weights, mt_find_fixed_cost, mt_find_gc_delay, mt_find_growth, mt_find_large_tensor,
    mt_find_no_recompute, mt_find_optimizer_temporaries, mt_find_replication, mt_find_unused_graph;

/* Whether so many bytes are that share of the peak, and enough to be worth a word on this card. */
bool mt_matters(const mt_peak_window *window, const mt_gpu *gpu, int64_t bytes, double share);

/* "3.20 GiB (41% of the peak)" */
const char *mt_share_of_peak(const mt_peak_window *window, int64_t bytes);

/* The allocation gives its site. */
mt_finding *mt_add_finding(const mt_peak_window *window, mt_gpu *gpu, const char *kind, int64_t bytes,
                           const mt_allocation *allocation, const char *text);

/* Leaves out advice that would save next to nothing, unless that is its point. */
void mt_offer(const mt_peak_window *window, mt_finding *finding, mt_advice advice);

/* Of the allocations that are live at the peak and pass the test: their bytes, and the largest of the site
 * with most. */
typedef struct {
    int64_t bytes;
    const mt_allocation *example;
} mt_portion;

mt_portion mt_portion_of_peak(const mt_peak_window *window, bool (*test)(const mt_allocation *allocation));

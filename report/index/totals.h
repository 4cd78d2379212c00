/* One device's account: allocated + cache = reserved, and libraries beside it. */
#pragma once

#include "report/index/blocks.h"

/* Start it zeroed, and change it only through the functions. */
typedef struct {
    int64_t allocated, reserved, libraries;
    uint64_t allocations;
    uint32_t size_digest;
    int64_t older; /* the part of allocated that is older than an attach */

    int64_t segments;        /* PyTorch's own count of what its caching allocator holds */
    int64_t direct, managed; /* of the tensors */
    int64_t others;          /* CUDA allocations on the card that are neither tensors nor segments */
    int64_t pooled, pools;   /* what is taken from CUDA's pools, and what they reserve */
    bool pools_serve_tensors;
} mt_totals;

/* The sign is 1 for a birth and -1 for a death. */
void mt_count_direct_tensor(mt_totals *totals, const mt_block *tensor, int sign);
void mt_count_cuda_allocation(mt_totals *totals, const mt_block *allocation, int sign);

static inline void mt_count_tensor(mt_totals *totals, const mt_block *tensor, int sign) {
    totals->allocated += sign * (int64_t)tensor->size;
    if (tensor->is_older)
        totals->older += sign * (int64_t)tensor->size;
    if (tensor->is_direct)
        mt_count_direct_tensor(totals, tensor, sign);
}

void mt_set_segments(mt_totals *totals, int64_t bytes);
void mt_set_pools(mt_totals *totals, int64_t bytes);

/* What CUDA's pools reserve beyond what is taken: cache if they serve tensors, and otherwise a library's. */
static inline int64_t mt_pool_spare(const mt_totals *totals) {
    return totals->pools > totals->pooled ? totals->pools - totals->pooled : 0;
}

static inline int64_t mt_cache_of(const mt_totals *totals) {
    return totals->reserved > totals->allocated ? totals->reserved - totals->allocated : 0;
}

/* The part of NVML's figure that events explain. */
static inline int64_t mt_accounted(const mt_totals *totals) {
    return totals->reserved + totals->libraries - totals->managed;
}

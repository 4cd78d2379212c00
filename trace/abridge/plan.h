/* Chooses what an abridged trace keeps whole, and how finely it sums up the rest. */
#pragma once

#include "trace/abridge/scan.h"

/* Offsets, from the first up to the second. */
typedef struct {
    uint64_t from, to;
} mt_part;

enum { MT_MOST_PARTS = 2 * MT_MAX_DEVICES + 16 };

typedef struct {
    mt_part kept[MT_MOST_PARTS]; /* in order, and apart */
    size_t count;
    uint64_t steps_in_gap;
    uint64_t microseconds_in_gap; /* where there are no steps */
} mt_plan;

/* The budget is in bytes. False with errno set on failure. */
bool mt_make_plan(const mt_source *source, uint64_t budget, mt_plan *plan);

/* Whether the record just read is kept whole. `next` is the caller's for one scan, and starts at 0. */
bool mt_is_planned(const mt_plan *plan, const mt_scan *scan, size_t *next);

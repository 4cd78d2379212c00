/* The user's own NVTX and record_function ranges. PyTorch's and the frameworks' are left out. */
#pragma once

#include "report/index/changes.h"

typedef struct {
    uint64_t began, ended;       /* events; the second is MT_NEVER while it is open */
    uint64_t began_at, ended_at; /* in microseconds */
    uint64_t thread, track;
    uint32_t name;
    bool is_dropped; /* it had no end of its own */
} mt_range_instance;

typedef struct {
    uint64_t name, thread, track; /* a framework's has no name, and only keeps its place */
    size_t row;
} mt_open_range;

typedef struct {
    uint64_t name, count;
    uint64_t first; /* the position at which it first began */
} mt_range_use;

typedef struct {
    MT_TABLE(mt_range_instance) all; /* as they began */
    MT_LIST(mt_open_range) open;
    MT_LIST(mt_range_use) uses;
    mt_keys names; /* number the uses */
} mt_ranges;

/* For any event that is about no block. */
void mt_add_to_ranges(mt_index *index, const mt_live_set *live, const mt_record *event);

void mt_drop_open_ranges(mt_index *index);

/* The name of the innermost range that is open around an allocation, or 0. */
uint32_t mt_range_around(const mt_ranges *ranges, const mt_context *context);

void mt_ranges_free(mt_ranges *ranges);

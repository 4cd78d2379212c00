/* The user's own NVTX and record_function ranges that are open. PyTorch's and the frameworks' are left out.
 */
#pragma once

#include "base/keys.h"
#include "base/text.h"
#include "trace/reader.h"

typedef struct {
    uint64_t name, thread, track;
    uint64_t began; /* in microseconds */
} mt_open_range;

/* Oldest first. Start it zeroed; free its items. */
typedef MT_LIST(mt_open_range) mt_open_ranges;

/* Applies a range's record, and gives the user's range that began or ended; it has no name if none did. */
mt_open_range mt_follow_range(mt_open_ranges *open, const mt_reader *reader, const mt_record *record);

/* The name of the innermost range around an allocation, or 0. */
uint64_t mt_range_around(const mt_open_ranges *open, const mt_context *context);

/* Each device's highest totals, for the line that is printed at exit. Thread-safe. */
#pragma once

#include "trace/records.h"

/* Where a process has an allocator of its own, its tensors are the figure; otherwise its CUDA allocations. */
typedef enum { MT_LEVEL_CUDA, MT_LEVEL_TENSORS, MT_LEVEL_RESERVED, MT_LEVELS } mt_level;

extern _Atomic uint64_t mt_peaks[MT_LEVELS][MT_MAX_DEVICES];

/* Each level's callers hold a lock for the device, so there is one writer at a time. */
static inline void mt_note_total(mt_level level, unsigned device, uint64_t bytes) {
    if (bytes > mt_peaks[level][device])
        mt_peaks[level][device] = bytes;
}

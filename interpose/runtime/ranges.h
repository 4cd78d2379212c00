/* The job's named ranges. One that begins before recording does is kept until then. */
#pragma once

#include "trace/records.h"

/* See the range record for the thread and track. The name may be NULL. Call outside a guard. */
void mt_record_range(mt_record_type type, const char *name, uint32_t thread, uint64_t track);

/* Records the ranges that are open, and all later ones. Unless `is_last`, open ranges are still tracked,
 * so that another call can record them again. Needs an entered guard. */
void mt_record_open_ranges(bool is_last);

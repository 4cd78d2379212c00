/* The end of a trace as a trace of its own, in the form that an attach would have written. */
#pragma once

#include "trace/contexts.h"

/* It begins at the first bookmark from that time on. False with errno set on failure: ESRCH if there is no
 * such bookmark, or if it lies in a gap. */
bool mt_write_excerpt(const mt_trace *trace, uint64_t bookmark, const char *path);

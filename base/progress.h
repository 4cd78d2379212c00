/* A bar on standard error, if that is a terminal and the work takes over a second. It is erased after. */
#pragma once

#include <stdint.h>

/* The work is in bytes of events to be read, and may be an estimate. */
void mt_begin_progress(const char *doing, uint64_t work);

/* From any thread. Does nothing outside a begin and its end. */
void mt_advance_progress(uint64_t done);

void mt_end_progress(void);

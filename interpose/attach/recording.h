/* A recording that begins and ends while the job runs. For the listener's thread, outside a guard. */
#pragma once

#include "interpose/core/trace_file.h"

/* Returns NULL on success, or else the reason for failing. */
const char *mt_begin_attach(const char *folder, mt_trace_path *trace);
void mt_end_attach(void);

/* A recording that begins and ends while the job runs. Call outside a guard, and without the GIL. */
#pragma once

#include "interpose/control/trace_file.h"

typedef enum { MT_FOR_COMMAND, MT_FOR_PYTHON } mt_attach_client;

/* Returns NULL on success, or else the reason for failing. */
const char *mt_begin_attach(const char *folder, mt_attach_client client, mt_trace_path *trace);
void mt_end_attach(void);

bool mt_is_attached(void);

/* Starts this process's trace. */
#pragma once

#include "interpose/runtime/recorder.h"

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char text[PATH_MAX + NAME_MAX];
} mt_trace_path;

/* Creates a file of its own in the folder, and begins to record. False with errno set on failure. */
bool mt_start_trace(const char *folder, mt_trace_use use, mt_trace_path *path);

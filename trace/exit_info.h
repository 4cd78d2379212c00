/* Writes into a trace's header how its process ended, for where that process cannot say so in a record.
 * These take no lock and allocate nothing, so a signal handler may call them. */
#pragma once

#include "trace/format.h"

#include <stdbool.h>

typedef struct {
    long pid;
    long long time;
} mt_trace_name;

/* From HOST-PID-TIME.mtrace, or the name of its draft; zeros for any other name. */
mt_trace_name mt_read_trace_name(const char *name, const char *hostname);

/* Each field that is not 0, where the trace's still is. */
void mt_write_exit_info(const char *path, mt_exit_info exit_info);

/* The same, for each trace of this host in a run's folder whose pid passes the test. */
void mt_write_exit_info_in_run(const char *folder, bool (*passes)(long pid, long argument), long argument,
                               mt_exit_info exit_info);

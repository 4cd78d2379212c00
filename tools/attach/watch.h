/* Waits while a process records. */
#pragma once

#include "tools/steps.h"

#include <sys/types.h>

/* With neither, it is until Ctrl-C. */
typedef struct {
    int64_t steps;
    double seconds;
} mt_limit;

/* From now on, Ctrl-C and SIGTERM only end the watch. A second one ends the command. */
void mt_catch_interrupts(void);

/* Returns at the limit, on an interrupt, or once the process exits. The connection is -1 for a process
 * that records by itself, whose steps count from now. */
void mt_watch(pid_t pid, int connection, const char *trace, mt_follower *follower, mt_limit limit);

/* The command: the process that `memtrace run`, `vgpu` or `fit` became. Its exit status is the job's, and its
 * standard error is the one that the user reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call just before the exec. Names this process in the environment, by pid and start time. */
void mt_announce_command(void);

typedef struct {
    long pid; /* 0 if memtrace did not start the job */
    uint64_t start_time;
} mt_command;

/* Reads the environment. Call it at load: a shell has its own getenv, and a job may clear its variables. */
mt_command mt_announced_command(void);

/* False on another node, where the pid means nothing. Safe in a signal handler. */
bool mt_is_command_alive(mt_command command);

/* What to do about a launch line that replaced LD_PRELOAD, as the job and the report both say it. */
#define MT_PRELOAD_CURE                                                                                      \
    "Keep what it holds, as in LD_PRELOAD=\"$LD_PRELOAD:other.so\", or set it before memtrace in the line."

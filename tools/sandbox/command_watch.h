/* Tells the guardian when and how the command ends, though it is not the command's parent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    uint64_t start_time;
    int descriptor; /* can be read once the command has ended; -1 before Linux 5.3 */
} mt_command_watch;

mt_command_watch mt_watch_command(pid_t pid);
bool mt_has_command_ended(const mt_command_watch *watch);

/* The status as wait gives it. False before Linux 6.15, which does not report it. */
bool mt_read_command_status(const mt_command_watch *watch, int *status);

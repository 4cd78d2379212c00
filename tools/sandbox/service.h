/* The guardian's work while the job runs. */
#pragma once

#include "tools/sandbox/guardian.h"

/* Tells the guardian when and how the command ends, though it is not the command's parent. */
typedef struct {
    pid_t pid;
    uint64_t start_time;
    int descriptor; /* can be read once the command has ended; -1 before Linux 5.3 */
} mt_command_watch;

mt_command_watch mt_watch_command(pid_t pid);

/* Returns once no process is left in the sandbox. If the command is killed, the others soon are too. */
void mt_serve_sandbox(const mt_sandbox *sandbox, const mt_command_watch *command,
                      const mt_served_descriptors *served);

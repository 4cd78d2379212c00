/* The guardian's work while the job runs. */
#pragma once

#include "tools/sandbox/command_watch.h"
#include "tools/sandbox/guardian.h"

/* Returns once no process is left in the sandbox. If the command is killed, the others soon are too. */
void mt_serve_sandbox(const mt_sandbox *sandbox, const mt_command_watch *command,
                      const mt_served_descriptors *served);

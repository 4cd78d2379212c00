/* Gets a process to answer on its control socket, by injecting memtrace if it is not there yet. */
#pragma once

#include "base/text.h"
#include "tools/attach/connection.h"

mt_error mt_reach(pid_t pid, mt_control_message *status);

/* Gets a process to answer on its control socket: at once if memtrace is in it, and otherwise by injection.
 */
#pragma once

#include "base/text.h"
#include "tools/attach/connection.h"

mt_error mt_reach(pid_t pid, mt_control_message *status);

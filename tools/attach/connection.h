/* The command's end of a process's control socket. */
#pragma once

#include "base/control.h"
#include "base/text.h"

#include <sys/types.h>

/* -1 if the process has no socket that we may reach. */
int mt_connect_to(pid_t pid);

/* False if it has no socket, or does not answer. */
bool mt_ask(pid_t pid, mt_control_message *answer);

/* The next message that is no notice. Notices are printed on the way. */
bool mt_await_answer(int connection, int milliseconds, mt_control_message *answer);

/* Gets a process to answer, by injecting memtrace if it is not there yet. */
mt_error mt_reach(pid_t pid, mt_control_message *status);

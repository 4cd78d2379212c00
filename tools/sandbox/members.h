/* The processes in a sandbox. They are known by its mark, since they may leave their session and lose their
 * parent. */
#pragma once

#include "tools/attach/process.h"
#include "tools/sandbox/plan.h"

/* Free its items. Zombies are left out. */
mt_pids mt_members(const mt_sandbox *sandbox);

/* False if some are still there after that long. */
bool mt_await_members(const mt_sandbox *sandbox, int milliseconds);

/* Uses SIGKILL, since a SIGTERM handler might save a checkpoint. */
void mt_end_members(const mt_sandbox *sandbox);

/* Whether a process in another sandbox serves that port, as a rank that was started apart would. */
bool mt_is_port_of_other_sandbox(const mt_sandbox *sandbox, const char *protocol, unsigned port);

bool mt_is_socket_of_member(const mt_sandbox *sandbox, uint64_t inode);

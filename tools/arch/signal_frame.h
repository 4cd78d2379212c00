/* Makes a stopped thread call dlopen, as if that were a signal handler.
 *
 * The thread's state goes on its stack in the kernel's own layout, and the call returns into sigreturn, which
 * restores it. So the thread needs no breakpoint and no further help, and one write of its registers is the
 * only change that it can notice: whenever the tracer dies, the thread either never left or finds its own way
 * back. */
#pragma once

#include "tools/attach/remote_libc.h"

typedef struct {
    long call; /* the system call that it was asleep in, and will make again; -1 if none */
    uint64_t arguments[6];
    uint64_t stack, instruction;
} mt_thread_state;

/* Reads a thread that ptrace has stopped. False on failure, or in a call that cannot be repeated. */
bool mt_read_thread_state(pid_t thread, mt_thread_state *state);

/* False if the thread was left as it was. */
bool mt_call_dlopen(pid_t thread, int memory, const mt_remote_libc *libc, const char *path);

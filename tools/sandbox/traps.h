/* Some of the job's system calls wait for the guardian's verdict, by seccomp's notifications. With namespaces
 * those are only the calls that name a peer. Without, they are also those that send a message or change a
 * file.
 *
 * A verdict rests on memory that the job could change meanwhile. So traps stop accidents, not attacks. */
#pragma once

#include "tools/sandbox/plan.h"

/* As the unused fourth argument of sendmsg, it gets the traps' own descriptor past them to the guardian. */
enum { MT_PAST_TRAPS = 0x6d747261 };

typedef struct {
    pid_t thread;
    int number;
    uint64_t arguments[6];
} mt_trapped_call;

typedef struct {
    enum { MT_LET_THROUGH, MT_GIVE_RESULT, MT_GIVE_FILE } kind;
    int value; /* the result, with a negated errno for a failure; or a descriptor, which is then closed */
    bool closes_on_exec;
} mt_trap_verdict;

/* For this process and all that it starts. Gives the descriptor to serve, or -1 if there are no traps. */
int mt_set_traps(const mt_sandbox *sandbox);

/* Answers one call. For when the descriptor can be read. */
void mt_serve_trap(const mt_sandbox *sandbox, int traps);

/* Judges where the job connects or sends to: only a socket of one of its own processes may be reached. */
mt_trap_verdict mt_judge_connection(const mt_sandbox *sandbox, const mt_trapped_call *call);

/* Reads the caller's memory, and gives how many bytes there were. */
size_t mt_read_caller(const mt_trapped_call *call, uint64_t address, void *bytes, size_t size);

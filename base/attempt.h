/* Which of torchrun's attempts this process belongs to. When a rank fails, or a node joins or leaves, the
 * agent on each node stops its workers and starts new ones. Only the agent that saw the failure counts a
 * restart, so an attempt is also known by its worker: the process that the agent started, which is this one
 * or above it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char agent[HOST_NAME_MAX + 48]; /* host, pid and start time */
    char rendezvous[24];            /* a digest of the id that the agents of one job share */
    long agent_pid, restarts, local_rank;
    uint64_t worker_start; /* in clock ticks since boot */
} mt_attempt;

/* False if torchrun did not start it. */
bool mt_find_attempt(mt_attempt *attempt);

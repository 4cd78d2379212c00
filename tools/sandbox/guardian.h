/* The one process outside a sandbox that serves it. It answers traps and the job's library, starts the hub's
 * gateway, says what was blocked, and clears up. It is nobody's child, so the command keeps its pid, cannot
 * wait for the guardian, and can be killed without leaving anything behind. */
#pragma once

#include "base/text.h"
#include "tools/sandbox/plan.h"

/* Descriptors that are made inside the sandbox and served from outside; -1 for none. */
typedef struct {
    int traps, requests, hub, ram_store;
} mt_served_descriptors;

/* Call before this process is confined. Puts the guardian's pid in the mark, and gives a channel to it. */
mt_error mt_start_guardian(mt_sandbox *sandbox, int *channel);

/* The socket of vgpu/sandbox/requests.h, or -1. */
int mt_listen_for_requests(const mt_sandbox *sandbox);

mt_error mt_send_to_guardian(int channel, const mt_sandbox *sandbox, const mt_served_descriptors *served);

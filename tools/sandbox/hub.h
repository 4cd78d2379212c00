/* Downloads from the Hugging Face hub. The job's HF_ENDPOINT is a socket that it can reach, which
 * hub_gateway/ serves from outside. The guardian starts that at the first request, so most jobs pay nothing
 * for it. */
#pragma once

#include "tools/sandbox/plan.h"

/* In the job, whose environment it changes. Gives the listening socket, or -1. */
int mt_open_hub_gateway(void);

/* Gives a job that cannot write to the hub's cache one in scratch, with links to the real one's files. */
void mt_mirror_hub_cache(const mt_sandbox *sandbox);

/* In the guardian. Gives the gateway's pid, and a pipe on which it names each request that it keeps back. */
pid_t mt_start_hub_gateway(const mt_sandbox *sandbox, int listening, int *reports);

/* Runs the labeller (labels/labeller.h) or a search (holders/search.h) on a short-lived thread while the
 * caller waits.
 *
 * On the job's own thread it would meet the job's profiler, torch.jit.trace and vmap, which would see or
 * change what it reads. A new thread has none of them, and the caller can stop waiting for it. */
#pragma once

#include "interpose/sources/torch/holders/search.h"

/* Call with no lock held and outside a guard, with or without the GIL. Threads take turns. Keeps errno. If
 * the helper ever fails, it warns once and stops. Returns how many modules and tensors it read.
 */
size_t mt_run_helper(void);

/* Likewise. It fills in the caller's part of the request. */
mt_search_result mt_run_search(mt_search_request search);

/* For a thread that is not the job's, which goes on meanwhile. It gives up after some seconds, since the job
 * may be keeping the GIL. */
void mt_walk_from_outside(void);

/* Whether no whole walk has followed the listing of what is older than an attach. */
bool mt_awaits_whole_walk(void);

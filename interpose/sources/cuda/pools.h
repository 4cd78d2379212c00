/* CUDA's own memory pools. What they reserve is the driver's private policy, so it has to be asked for.
 * Thread-safe; needs an entered guard. */
#pragma once

#include "cupti/call.h"

void mt_open_pool(const mt_cuda_call *call);

/* Call before the pool is destroyed, since another thread may be asking about it. */
void mt_close_pool(uint64_t handle);

/* Gives an allocation from a pool that pool's device and memory. */
void mt_resolve_pool(mt_cuda_call *call);

/* Records what a device's pools reserve, if it has changed, and returns it. Not inside a driver callback.
 * Graphs reserve theirs when they are launched, so an allocation need not ask about them. */
uint64_t mt_measure_pools(unsigned device, bool with_graphs);

/* Where CUDA calls arrive, from a hook or from CUPTI. A call that a hook has seen is ignored when the driver
 * reports it too. Call these outside a guard. They keep errno. */
#pragma once

#include "cupti/subscriber.h"

extern const mt_cuda_sink mt_driver_sink;

/* Around the real function, in a hook. */
uint64_t mt_before_hooked_call(const mt_cuda_call *call);
void mt_after_hooked_call(const mt_cuda_call *call, uint64_t ticket, const void *caller);

/* For when the driver will report no more, not even the ends of calls that it has begun. */
void mt_forget_driver_calls(void);

/* NVML's figure can be compared with the ledger only if no CUDA call ran while it was read. The first
 * function says that none is running, and sets a mark; the second, that none has begun since that mark. */
bool mt_calls_are_quiet(uint64_t *mark);
bool mt_calls_stayed_quiet(const void *mark);

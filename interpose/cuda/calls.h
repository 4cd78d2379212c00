/* Where CUDA calls arrive, by either route. A call that a hook has seen is ignored when the driver reports
 * it too. Call these outside a guard. They keep errno. */
#pragma once

#include "cupti/subscriber.h"

extern const mt_cuda_sink mt_driver_sink;

/* Around the real function, in a hook. */
uint64_t mt_before_hooked_call(const mt_cuda_call *call);
void mt_after_hooked_call(const mt_cuda_call *call, uint64_t ticket, const void *caller);

/* For when the driver will report no more, not even the ends of calls that it has begun. */
void mt_forget_driver_calls(void);

/* NVML's figure can be set against the ledger only if no call was under way while it was read.
 * This gives a mark, if none is now; the test says whether none has begun since. */
bool mt_calls_are_quiet(uint64_t *mark);
bool mt_calls_stayed_quiet(const void *mark);

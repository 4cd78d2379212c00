/* torch.cuda.memory.caching_allocator_enable(False) makes each tensor a call of cudaMalloc, and nothing that
 * is exported says so. But the allocator reports a block straight after it takes a segment. So a call that is
 * followed by no report was for a tensor, as are all later calls from that place in the allocator. */
#pragma once

#include "cupti/call.h"
#include "interpose/arch/abi.h"

/* The place from which the allocator last called cudaMalloc on this thread, until that call is judged. */
extern MT_THREAD_LOCAL const void *mt_unjudged_caller;

/* For each cudaMalloc of the allocator's. Says whether it is known to be for a tensor. */
bool mt_follow_allocators_malloc(const mt_cuda_call *call, const void *caller);

/* Call one of these only if there is an unjudged caller: when a block is reported, or when a tensor's
 * constructor returns. The second is for outside a guard. */
void mt_judge_malloc_as_segment(uint64_t block_address);
void mt_judge_malloc_as_tensor(void);

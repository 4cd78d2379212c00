/* Which private pool, of a CUDA graph or a MemPool, PyTorch's allocator is serving a request from.
 *
 * Whoever opens a pool gives the allocator a filter, which it asks about each request. A stand-in for that
 * filter passes the question on and notes the answer. PyTorch 2.1 and 2.2 have a pool for a stream instead.
 * Where libc10_cuda.so is stripped of its symbols, only captures are known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t id[2]; /* PyTorch's; both 0 for its ordinary pool */
    uint32_t maker; /* the context that opened it */
} mt_private_pool;

/* Only the first call counts. PyTorch must have started CUDA, or be about to. */
void mt_follow_private_pools(void);

/* These are about the request that the allocator is serving on this thread. */
mt_private_pool mt_pool_of_request(unsigned device);
uint64_t mt_pool_flags(unsigned device); /* for its context */
void mt_end_request(void);

/* The owner of a segment: the stream and the pool whose requests alone may use its free blocks. */
#pragma once

#include "interpose/arch/abi.h"

#include <stdbool.h>

/* Finds the allocator's library. Until then the rest give 0. */
void mt_connect_streams(void);

/* The thread's cudaStream_t. Only for a thread that is inside PyTorch's allocator, which has just asked the
 * same, so that nothing of PyTorch's or CUDA's is started by it. */
mt_word mt_current_stream(unsigned device);

/* Defines the owner for the request that the allocator is serving on this thread, and gives its id; 0 if the
 * thread is not inside the allocator. Needs an entered guard. */
uint32_t mt_capture_owner(unsigned device);

/* The first return address on this thread's stack outside libc10_cuda.so, where the allocator is; 0 if the
 * thread is not inside that library. Needs an entered guard. */
uintptr_t mt_caller_of_allocator(void);

/* Whether the code is that library's. Cheap. */
bool mt_is_allocators_code(const void *code);

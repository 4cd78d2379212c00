/* Pinned memory. PyTorch rounds a request up to a power of two and keeps the block for good. Its return to
 * that cache cannot be seen, so a block counts as its latest tensor's until another uses it. */
#pragma once

#include <stdint.h>

/* CUDA has pinned a range. Needs an entered guard. */
void mt_record_pinning(uintptr_t address, uint64_t size);

/* These are for outside a guard. The first takes any address that CUDA is about to free. */
void mt_record_unpinning(uintptr_t address);

/* Takes the addresses of two at::Tensors: a new pinned one, and the one that it copies, or 0. */
void mt_record_pinned_tensor(uintptr_t tensor, uintptr_t source);

/* For before a new trace, and for a forked child. */
void mt_clear_pinned(void);
void mt_abandon_pinned(void);

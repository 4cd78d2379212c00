/* PyTorch's pinned tensors. It rounds a request up to a power of two and keeps the block for good. Its return
 * to that cache cannot be seen, so a block counts as its latest tensor's until another uses it. */
#pragma once

#include <stdint.h>

/* Takes the addresses of two at::Tensors: a new pinned one, and the one that it copies, or 0. Call it outside
 * a guard. */
void mt_record_pinned_tensor(uintptr_t tensor, uintptr_t source);

/* Pending blocks: freed after record_stream, and not reusable until other streams have done with them.
 *
 * Just before it reports such a free, the allocator records a CUDA event on each of those streams. It takes
 * the block back once it has found them all complete. memtrace only watches those calls, and makes none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the next function may have anything to do. */
bool mt_may_be_pending(void);

/* After the event for a block's free. Needs an entered guard. */
void mt_record_if_pending(uint64_t address, uint64_t size);

/* The segments of a MemPool that has an allocator of its own. That allocator may unmap them and later map
 * them again, as vLLM's sleep mode does, while PyTorch goes on counting them. The trace follows the card: a
 * segment's blocks are freed when it falls asleep, and restated when it wakes.
 *
 * Thread-safe. The lock comes before the ledger's. All need an entered guard. */
#pragma once

#include "trace/records.h"

/* False in nearly every job, which then need call nothing here. */
extern _Atomic bool mt_has_pool_segments;

void mt_add_pool_segment(unsigned device, uint64_t address, uint64_t size);
void mt_remove_pool_segment(uint64_t address);

/* Emits a block's birth or death, unless its segment is asleep. */
void mt_emit_unless_asleep(mt_record *event);

/* Takes what is asleep off PyTorch's two totals. */
void mt_leave_out_sleepers(unsigned device, uint64_t *allocated, uint64_t *reserved);

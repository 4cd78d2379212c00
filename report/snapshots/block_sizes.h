/* A history has the sizes that were asked for, but PyTorch's counters count blocks. These are the caching
 * allocator's rules for the one from the other. */
#pragma once

#include "report/snapshots/extents.h"
#include "report/snapshots/snapshot.h"

/* A larger block is from the large pool, whose blocks are not split to leave this much or less. */
enum { MT_LARGEST_SMALL_BLOCK = 1 << 20 };

uint64_t mt_round_request(const mt_allocator_rules *rules, uint64_t requested);

/* With the rest of its free block, if the allocator does not split that off. */
uint64_t mt_size_of_block(const mt_allocator_rules *rules, const mt_extent_set *segments,
                          const mt_extent_set *large_blocks, uint64_t address, uint64_t rounded);

#include "report/snapshots/block_sizes.h"

enum { SMALLEST_BLOCK = 512, LOG_OF_FIRST_INTERVAL = 20 };

static uint64_t log_of(uint64_t number) {
    return (uint64_t)(63 - __builtin_clzll(number));
}

uint64_t mt_round_request(const mt_allocator_rules *rules, uint64_t requested) {
    if (requested <= SMALLEST_BLOCK)
        return SMALLEST_BLOCK;
    uint64_t interval = mt_less(log_of(requested), LOG_OF_FIRST_INTERVAL);
    uint64_t divisions = rules->divisions[mt_smaller(interval, MT_ROUNDING_INTERVALS - 1)];
    uint64_t unit = divisions > 1 && requested > SMALLEST_BLOCK * divisions
                        ? UINT64_C(1) << (log_of(requested) - log_of(divisions))
                        : SMALLEST_BLOCK;
    return (requested + unit - 1) / unit * unit;
}

uint64_t mt_size_of_block(const mt_allocator_rules *rules, const mt_extent_set *segments,
                          const mt_extent_set *large_blocks, uint64_t address, uint64_t rounded) {
    const mt_extent *segment =
        rounded > MT_LARGEST_SMALL_BLOCK ? mt_first_extent(segments, address, address + 1) : NULL;
    uint64_t end = address + rounded;
    if (!segment || segment->is_expandable || segment->end < end)
        return rounded;
    bool is_oversize = rules->max_split_size && rounded >= rules->max_split_size;
    uint64_t reach = is_oversize ? segment->end : mt_smaller(segment->end, end + MT_LARGEST_SMALL_BLOCK + 1);
    const mt_extent *next = mt_first_extent(large_blocks, end, reach);
    uint64_t rest = mt_less(next ? next->start : reach, end);
    return is_oversize || rest <= MT_LARGEST_SMALL_BLOCK ? rounded + rest : rounded;
}

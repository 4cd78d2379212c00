#include "report/query/moments/segments.h"

typedef MT_LIST(const mt_block *) block_list;

static int by_address(const void *a, const void *b) {
    return mt_compare((*(const mt_block *const *)a)->address, (*(const mt_block *const *)b)->address);
}

static bool is_on(const mt_replay *replay, const mt_block *block, unsigned device) {
    return replay->trace->contexts[block->context].facts->device == device;
}

/* Mappings that touch are one stretch of an expandable segment. */
static int64_t find_segments(const mt_replay *replay, unsigned device, mt_segments *segments) {
    block_list pieces = {0};
    for (const mt_block *block = replay->cuda_allocations.oldest; block; block = block->newer)
        if (block->is_segment && block->kind != MT_MEMORY_PHYSICAL && is_on(replay, block, device))
            *MT_APPEND(pieces) = block;
    for (const mt_block *block = replay->mappings.oldest; block; block = block->newer)
        if (is_on(replay, block, device))
            *MT_APPEND(pieces) = block;
    MT_SORT(pieces, by_address);

    int64_t total = 0;
    mt_segment *last = NULL;
    for (size_t i = 0; i < pieces.count; i++) {
        const mt_block *piece = pieces.items[i];
        bool is_mapped = piece->kind == MT_MEMORY_PHYSICAL;
        if (!last || !is_mapped || !last->is_expandable || last->address + last->size != piece->address) {
            last = MT_APPEND(*segments);
            *last = (mt_segment){.address = piece->address,
                                 .is_expandable = is_mapped,
                                 .is_for_graph = piece->is_for_graph,
                                 .beside_hole = SIZE_MAX};
        }
        last->size += piece->size;
        total += (int64_t)piece->size;
    }
    free(pieces.items);
    return total;
}

static bool place_tensors(const mt_replay *replay, unsigned device, mt_segments *segments) {
    block_list tensors = {0};
    for (const mt_block *block = replay->tensors.oldest; block; block = block->newer)
        if (is_on(replay, block, device))
            *MT_APPEND(tensors) = block;
    MT_SORT(tensors, by_address);

    size_t placed = 0;
    for (size_t i = 0; i < segments->count; i++) {
        mt_segment *segment = &segments->items[i];
        for (uint64_t free_from = segment->address; placed < tensors.count; placed++) {
            const mt_block *tensor = tensors.items[placed];
            if (tensor->address < free_from ||
                tensor->address + tensor->size > segment->address + segment->size)
                break;
            *MT_APPEND(segment->blocks) =
                (mt_placed_block){tensor->address - segment->address, tensor->size, .born = tensor->born};
            segment->used += tensor->size;
            free_from = tensor->address + tensor->size;
        }
    }
    free(tensors.items);
    return placed == tensors.count;
}

static void find_largest_hole(mt_segment *segment) {
    const mt_placed_block *blocks = segment->blocks.items;
    size_t count = segment->blocks.count;
    for (size_t next = 0; next <= count; next++) {
        uint64_t start = next > 0 ? blocks[next - 1].offset + blocks[next - 1].size : 0;
        int64_t hole = (int64_t)((next < count ? blocks[next].offset : segment->size) - start);
        if (hole <= segment->largest_hole)
            continue;
        segment->largest_hole = hole;
        if (count > 0)
            segment->beside_hole =
                next == count || (next > 0 && blocks[next - 1].size < blocks[next].size) ? next - 1 : next;
    }
}

bool mt_lay_out_segments(const mt_replay *replay, unsigned device, mt_segments *segments) {
    const mt_totals *totals = &replay->totals[device];
    *segments = (mt_segments){0};
    if (!replay->trace->uses_allocator || totals->pools_serve_tensors ||
        find_segments(replay, device, segments) != totals->segments ||
        !place_tensors(replay, device, segments)) {
        mt_segments_free(segments);
        return false;
    }
    for (size_t i = 0; i < segments->count; i++)
        find_largest_hole(&segments->items[i]);
    MT_SORT(*segments, mt_largest_first);
    return true;
}

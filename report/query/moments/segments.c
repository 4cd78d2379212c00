#include "report/query/moments/segments.h"

static int rows_by_address(const void *a, const void *b) {
    return mt_compare((*(const mt_cuda_row *const *)a)->address, (*(const mt_cuda_row *const *)b)->address);
}

static int tensors_by_address(const void *a, const void *b) {
    return mt_compare((*(const mt_allocation *const *)a)->address,
                      (*(const mt_allocation *const *)b)->address);
}

/* Mappings that touch are one part of an expandable segment. Returns their bytes. */
static int64_t find_segments(mt_state *state, mt_segments *segments) {
    MT_SORT(state->segments, rows_by_address);
    int64_t total = 0;
    mt_segment *last = NULL;
    MT_EACH(each, state->segments) {
        const mt_cuda_row *row = *each;
        bool is_mapped = row->kind == MT_MEMORY_PHYSICAL;
        if (!last || !is_mapped || !last->is_expandable || last->address + last->size != row->address) {
            last = MT_APPEND(*segments);
            *last = (mt_segment){.address = row->address,
                                 .is_expandable = is_mapped,
                                 .is_for_graph = row->is_for_graph,
                                 .beside_hole = SIZE_MAX};
        }
        last->size += row->size;
        total += (int64_t)row->size;
    }
    return total;
}

static void find_largest_hole(mt_segment *segment, const mt_allocation *const *tensors, size_t count) {
    for (size_t next = 0; next <= count; next++) {
        uint64_t start =
            next > 0 ? tensors[next - 1]->address + (uint64_t)tensors[next - 1]->bytes : segment->address;
        int64_t hole =
            (int64_t)((next < count ? tensors[next]->address : segment->address + segment->size) - start);
        if (hole <= segment->largest_hole)
            continue;
        segment->largest_hole = hole;
        if (count > 0)
            segment->beside_hole =
                next == count || (next > 0 && tensors[next - 1]->bytes < tensors[next]->bytes) ? next - 1
                                                                                               : next;
    }
}

/* Whether each lies in a segment. */
static bool place_tensors(const mt_state *state, bool with_blocks, mt_segments *segments) {
    size_t count = state->tensors.count, placed = 0;
    const mt_allocation **tensors = mt_allocate(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++)
        tensors[i] = &state->tensors.items[i];
    qsort(tensors, count, sizeof *tensors, tensors_by_address);
    MT_EACH(segment, *segments) {
        size_t first = placed;
        for (uint64_t free_from = segment->address; placed < count; placed++) {
            const mt_allocation *tensor = tensors[placed];
            uint64_t size = (uint64_t)tensor->bytes;
            if (tensor->address < free_from || tensor->address + size > segment->address + segment->size)
                break;
            if (with_blocks)
                *MT_APPEND(segment->blocks) = (mt_placed_block){tensor->address - segment->address, size,
                                                                tensor->born, .role = tensor->role};
            segment->used += size;
            free_from = tensor->address + size;
        }
        find_largest_hole(segment, tensors + first, placed - first);
    }
    free(tensors);
    return placed == count;
}

bool mt_lay_out_segments(const mt_query *query, mt_state *state, bool with_blocks, mt_segments *segments) {
    *segments = (mt_segments){0};
    if (!query->trace->kind.uses_allocator || query->device == MT_HOST_DEVICE ||
        state->totals.pools_serve_tensors || state->position == 0 ||
        find_segments(state, segments) != state->totals.segments ||
        !place_tensors(state, with_blocks, segments)) {
        mt_segments_free(segments);
        return false;
    }
    MT_SORT(*segments, mt_largest_first);
    return true;
}

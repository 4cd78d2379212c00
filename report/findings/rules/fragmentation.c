/* The allocator's cache had enough free bytes for the request that failed, but not in one block. */
#include "report/findings/what_if/reserved.h"

/* Expandable segments are mapped in pages of these sizes, for blocks of up to 1 MiB and for the rest. */
enum { SMALL_PAGE = 2 << 20, LARGE_PAGE = 20 << 20 };

/* Some cache is always broken up. If it is less than this part of the tensors, the finding is minor. */
enum { TENSORS_IN_LEAST_CACHE = 20 };

static int by_address(const void *a, const void *b) {
    return mt_compare(((const mt_segment *)a)->address, ((const mt_segment *)b)->address);
}

/* The bytes that expandable segments would map: the pages that the tensors would touch, with the segments
 * laid end to end. The unused end of a one-page segment is only rounding, and is left out. */
static int64_t mapped_for(const mt_segments *segments) {
    mt_segments in_order = {0};
    MT_EXTEND(in_order, *segments);
    MT_SORT(in_order, by_address);
    uint64_t bytes = 0, start = 0, next_page = 0;
    MT_EACH(segment, in_order) {
        if (segment->size <= SMALL_PAGE || segment->owner.pool) {
            bytes += segment->size;
            continue;
        }
        uint64_t end = start;
        MT_EACH(block, segment->blocks) {
            uint64_t first = (start + block->offset) / LARGE_PAGE;
            end = start + block->offset + block->size;
            bytes += ((end + LARGE_PAGE - 1) / LARGE_PAGE - mt_larger(first, next_page)) * LARGE_PAGE;
            next_page = (end + LARGE_PAGE - 1) / LARGE_PAGE;
        }
        start = segment->size <= LARGE_PAGE ? end : start + segment->size;
    }
    free(in_order.items);
    return (int64_t)bytes;
}

/* This advice's figures are of reserved memory, since no tensor changes. */
static mt_advice advise_expandable_segments(const mt_moment *moment, const mt_oom *oom) {
    int64_t saves = mt_higher(moment->allocated + moment->cache - mapped_for(&moment->segments), 0);
    int64_t peak = moment->allocated + moment->cache + oom->request - saves;
    return (mt_advice){"expandable_segments",
                       mt_format("Set " MT_EXPANDABLE_SETTING
                                 ": saves %s of cache, so that this request fits in %s. "
                                 "The rest of the step may need more.",
                                 mt_size_words(saves), mt_size_words(peak)),
                       saves,
                       peak,
                       .setting = MT_EXPANDABLE_SETTING,
                       .reserved = peak};
}

static void find_fragmentation(mt_gpu *gpu, const mt_oom *oom) {
    if (!mt_was_fragmented(gpu, oom))
        return;
    const mt_moment *moment = &gpu->at_last_oom;
    mt_finding finding = {&mt_fragmentation_rule.kind, .rank = gpu->rank, .bytes = moment->cache,
                          .is_minor = moment->cache < moment->allocated / TENSORS_IN_LEAST_CACHE};
    const mt_segment *emptiest = NULL;
    for (size_t i = 0; i < moment->segments.count && !emptiest; i++)
        if (moment->segments.items[i].owner.pool == oom->owner.pool)
            emptiest = &moment->segments.items[i];
    const char *why = "it was too broken up";
    if (emptiest && emptiest->largest_hole >= oom->request) {
        why = mt_format("its hole of %s is kept for another stream, or by max_split_size_mb",
                        mt_size_words(emptiest->largest_hole));
    } else if (emptiest) {
        why = mt_format("%s: its largest hole was %s", why, mt_size_words(emptiest->largest_hole));
        if (!emptiest->is_expandable && !oom->owner.pool)
            mt_add_advice(&finding, advise_expandable_segments(moment, oom));
    }
    if (emptiest && emptiest->beside_hole != SIZE_MAX) {
        const mt_placed_block *neighbour = &emptiest->blocks.items[emptiest->beside_hole];
        finding.site = neighbour->site;
        why = mt_format("%s, beside %s from %s", why, mt_size_words((int64_t)neighbour->size),
                        mt_location_words(&neighbour->site.at));
    }
    finding.text = mt_format("The cache had %s free, enough%s, but %s.", mt_size_words(moment->cache),
                             moment->cache >= oom->request ? " in all" : " with what the card had left", why);
    *MT_APPEND(gpu->findings) = finding;
}

const mt_rule mt_fragmentation_rule = {{"fragmentation", MT_CAUSE_OF_FATAL, .is_alarm = true},
                                       .on_last_oom = find_fragmentation};

#include "report/snapshots/scan.h"

#include "report/snapshots/values.h"
#include "trace/records.h"

typedef struct {
    uint64_t key; /* the address plus one */
    uint32_t place, stack;
    bool is_known, is_pending;
} block;

typedef struct {
    const mt_snapshot_device *of;
    mt_history_scan *scan;
    mt_map live, older_addresses;
    bool has_free_requests, has_pairs;
} scanor;

static void add_older(scanor *all, mt_older_block older) {
    size_t known = all->older_addresses.count;
    mt_checked(mt_map_enter(&all->older_addresses, older.address + 1, sizeof(uint64_t)));
    if (all->older_addresses.count > known)
        *MT_APPEND(all->scan->older) = older;
    else
        all->scan->is_incomplete = true;
}

static void follow_free(scanor *all, const mt_snapshot_entry *entry) {
    bool is_request = entry->action == MT_ACTION_FREE_REQUESTED;
    block *freed = mt_checked(mt_map_enter(&all->live, entry->address + 1, sizeof *freed));
    all->has_free_requests |= is_request;
    if (!freed->is_known) {
        add_older(all, (mt_older_block){entry->address, entry->size, 0, entry->stack, !is_request});
    } else if (!freed->is_pending && freed->stack) {
        all->has_pairs = true;
        all->scan->has_free_stacks |= entry->stack && entry->stack != freed->stack;
    }
    freed->is_known = freed->is_pending = true;
    if (!is_request)
        mt_map_remove(&all->live, freed, sizeof *freed);
}

static void follow_entry(scanor *all, uint32_t place) {
    mt_snapshot_entry entry = mt_entry_at(all->of, place);
    if (entry.action == MT_ACTION_FREE_REQUESTED || entry.action == MT_ACTION_FREE_COMPLETED)
        follow_free(all, &entry);
    if (entry.action != MT_ACTION_ALLOC)
        return;
    block *made = mt_checked(mt_map_enter(&all->live, entry.address + 1, sizeof *made));
    all->scan->is_incomplete |= made->is_known && !made->is_pending;
    *made = (block){made->key, place, entry.stack, .is_known = true};
}

/* With skip_actions=["free_requested"], a completed free is the only sign of one. */
static void settle_freed_blocks(scanor *all) {
    MT_EACH(older, all->scan->older) {
        older->is_pending &= all->has_free_requests;
        if (all->scan->has_free_stacks || !all->has_pairs)
            older->stack = MT_NO_STACK;
    }
}

static void match_block(scanor *all, uint64_t address, const mt_snapshot_block *final) {
    block *known = mt_map_find(&all->live, address + 1, sizeof *known);
    if (!known) {
        add_older(all,
                  (mt_older_block){address, final->requested, final->size, final->stack, final->is_pending});
        return;
    }
    if (!known->is_pending) {
        mt_survivor *survivor =
            mt_checked(mt_map_enter(&all->scan->survivors, known->place + UINT64_C(1), sizeof *survivor));
        *survivor = (mt_survivor){survivor->key, final->size, final->requested};
    }
    mt_map_remove(&all->live, known, sizeof *known);
}

static bool is_overfull(const scanor *all) {
    return all->live.count + all->scan->older.count + all->scan->survivors.count >= MT_MAX_LIVE_BLOCKS;
}

static mt_error match_segment(scanor *all, const mt_snapshot_segment *segment) {
    uint64_t offset = 0;
    for (uint32_t place = 0; place < segment->blocks.count && !is_overfull(all); place++) {
        const mt_snapshot_block *final =
            MT_MEMBER(all->of->snapshot, blocks, MT_OF_BLOCKS, segment->blocks, place);
        if (final->size > segment->size - offset)
            return MT_DAMAGED_SNAPSHOT("a segment's blocks do not fit in it");
        if (final->size > 0 && (final->is_allocated || final->is_pending))
            match_block(all, segment->address + offset, final);
        offset += final->size;
    }
    return NULL;
}

mt_error mt_scan_history(const mt_snapshot_device *of, mt_history_scan *scan) {
    scanor all = {.of = of, .scan = scan};
    mt_error error = NULL;
    for (uint32_t place = 0; place < of->history.count && !is_overfull(&all); place++)
        follow_entry(&all, place);
    settle_freed_blocks(&all);
    MT_EACH(segment, of->segments)
        error = error ? error : match_segment(&all, segment);
    if (is_overfull(&all))
        error = MT_OVERSIZED_SNAPSHOT("live blocks");
    MT_EACH_SLOT(block, left, all.live)
        scan->is_incomplete |= left->key && !left->is_pending;
    free(all.live.slots);
    free(all.older_addresses.slots);
    return error;
}

void mt_history_scan_free(mt_history_scan *scan) {
    free(scan->older.items);
    free(scan->survivors.slots);
}

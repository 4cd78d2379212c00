#include "trace/abridge/scan.h"

#include "base/list.h"
#include "trace/plausible.h"

#include <errno.h>

_Static_assert(sizeof(mt_fate) == sizeof(uint64_t), "a fate is kept in a block's tag");

/* The keys of pairs, other than the user's ranges. */
enum { BACKWARD = 1, CAPTURE, UPDATE };

mt_scan *mt_scan_begin(const mt_source *source) {
    mt_scan *scan = calloc(1, sizeof *scan);
    if (scan) {
        scan->source = source;
        scan->live.trace = &source->trace;
    }
    return scan;
}

bool mt_scan_read(mt_scan *scan) {
    const mt_trace *trace = &scan->source->trace;
    mt_cursor *cursor = &scan->cursor;
    if (!scan->error && atomic_load_explicit(scan->source->is_cancelled, memory_order_relaxed))
        scan->error = ECANCELED;
    if (!scan->error && scan->live.status != MT_READ_OK)
        scan->error = scan->live.status == MT_READ_TOO_LARGE ? EOVERFLOW : ENOMEM;
    if (scan->error || scan->next_offset >= scan->source->length)
        return false;
    uint32_t start = cursor->position == cursor->used ? 0 : cursor->position;
    if (!mt_next_event(trace->reader, cursor, &scan->record) || !mt_is_plausible(trace, &scan->record)) {
        scan->error = cursor->status == MT_READ_SYSTEM_ERROR ? errno : EIO;
        return false;
    }
    scan->offset = scan->next_offset;
    scan->next_offset += cursor->position - start;
    scan->begins_step = scan->record.type == MT_MARK && mt_begins_step(&scan->steps, trace, &scan->record);
    return true;
}

static void raise_recent(mt_recent_totals *recent, uint64_t peak, uint64_t allocated, uint64_t reserved) {
    recent->has_any = true;
    recent->totals.peak = mt_larger(recent->totals.peak, peak);
    recent->totals.allocated = allocated;
    recent->totals.reserved = mt_larger(recent->totals.reserved, reserved);
}

static void follow_block(mt_scan *scan) {
    bool is_born = scan->effect.kind == MT_BORN;
    scan->fate = (mt_fate *)&scan->effect.block->tag;
    if (is_born)
        *scan->fate = (mt_fate){.born = scan->offset};
    if (!mt_is_tensor(scan->effect.space) || scan->effect.kind == MT_DESCRIBED)
        return;
    scan->is_new_tensor = is_born;
    scan->device = scan->source->trace.contexts[scan->effect.block->context].device;
    const mt_totals *totals = &scan->live.totals[scan->device];
    if (!scan->live.is_in_gap) /* Within an earlier gap, only that gap's own totals are right. */
        raise_recent(&scan->recent[scan->device], (uint64_t)totals->allocated, (uint64_t)totals->allocated,
                     is_born ? (uint64_t)totals->reserved : 0);
}

bool mt_take_recent_totals(mt_scan *scan, unsigned device, mt_gap_totals *totals) {
    mt_recent_totals *recent = &scan->recent[device];
    if (!recent->has_any)
        return false;
    const mt_totals *now = &scan->live.totals[device];
    *totals = recent->totals;
    totals->device = device;
    totals->allocations = now->allocations - recent->allocations_before;
    totals->digest = (uint32_t)(now->size_digest - recent->digest_before);
    *recent = (mt_recent_totals){.allocations_before = now->allocations, .digest_before = now->size_digest};
    return true;
}

static void close_at(mt_scan *scan, size_t index) {
    scan->closed = scan->open[index];
    memmove(scan->open + index, scan->open + index + 1, (--scan->open_count - index) * sizeof *scan->open);
}

static void follow_pair(mt_scan *scan, uint64_t key, bool begins) {
    if (begins) {
        if (scan->open_count == MT_MOST_OPEN_PAIRS) /* A program may push at every step and never pop. */
            close_at(scan, 0);
        scan->open[scan->open_count] = (mt_open_pair){key, {.born = scan->offset}};
        scan->fate = &scan->open[scan->open_count++].fate;
        scan->effect.kind = MT_BORN;
        return;
    }
    for (size_t index = scan->open_count; index-- > 0 && !scan->effect.kind;)
        if (scan->open[index].key == key) {
            close_at(scan, index);
            scan->fate = &scan->closed.fate;
            scan->effect.kind = MT_DIED;
        }
}

static void follow_range(mt_scan *scan) {
    const __typeof__(scan->record.range) *range = &scan->record.range;
    uint64_t key = range->track ? range->track << 32 ^ range->thread << 3 ^ 4
                   : mt_is_update_range(&scan->source->trace, &scan->record) ? UPDATE
                                                                             : range->name << 3;
    follow_pair(scan, key, scan->record.type == MT_RANGE_BEGIN);
}

static void follow_mark(mt_scan *scan, uint64_t kind) {
    if (kind == MT_MARK_BACKWARD_BEGIN || kind == MT_MARK_BACKWARD_END)
        follow_pair(scan, BACKWARD, kind == MT_MARK_BACKWARD_BEGIN);
    else if (kind == MT_MARK_CAPTURE_BEGIN || kind == MT_MARK_CAPTURE_END)
        follow_pair(scan, CAPTURE, kind == MT_MARK_CAPTURE_BEGIN);
    /* The ranges that are open begin again. */
    for (size_t index = scan->open_count; kind == MT_MARK_GPU_BEGINS && index-- > 0;)
        if (scan->open[index].key != BACKWARD)
            close_at(scan, index);
}

void mt_scan_apply(mt_scan *scan) {
    const mt_record *record = &scan->record;
    scan->effect = mt_apply_event(&scan->live, record);
    scan->is_new_tensor = false;
    if (scan->effect.block) {
        follow_block(scan);
        return;
    }
    mt_count_steps(&scan->steps, &scan->source->trace, record);
    const mt_gap_totals *gap = &record->gap_totals;
    if (record->type == MT_RANGE_BEGIN || record->type == MT_RANGE_END)
        follow_range(scan);
    else if (record->type == MT_MARK)
        follow_mark(scan, record->mark.kind);
    else if (record->type == MT_GAP_TOTALS)
        raise_recent(&scan->recent[gap->device], gap->peak, gap->allocated, gap->reserved);
}

void mt_scan_visit(mt_scan *scan, void (*visit)(void *owner, const mt_fate *fate), void *owner) {
    for (const mt_map *map = scan->live.maps; map < scan->live.maps + MT_SPACES; map++)
        for (size_t i = 0; i < mt_map_capacity(map); i++) {
            const mt_block *block = (const mt_block *)mt_map_slot(map, i, sizeof *block);
            if (block->key)
                visit(owner, (const mt_fate *)&block->tag);
        }
    for (size_t i = 0; i < scan->open_count; i++)
        visit(owner, &scan->open[i].fate);
}

bool mt_scan_end(mt_scan *scan) {
    int error = scan->error ? scan->error : scan->live.status != MT_READ_OK ? ENOMEM : 0;
    mt_live_set_free(&scan->live);
    mt_cursor_free(&scan->cursor);
    free(scan);
    errno = error;
    return error == 0;
}

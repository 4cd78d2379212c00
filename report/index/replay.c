#include "report/index/replay.h"

#include "base/progress.h"
#include "report/index/long_list.h"
#include "report/index/plausible.h"

mt_replay *mt_replay_begin(const mt_trace *trace) {
    mt_replay *replay = mt_allocate(1, sizeof *replay);
    replay->trace = trace;
    replay->recomputing_since = MT_NEVER;
    replay->is_restating = trace->is_attached;
    replay->is_before_gpu = trace->began_on_host;
    replay->skims_gpu = trace->is_host_view && !trace->runs_on_cpu && !trace->is_attached;
    return replay;
}

/* NULL if it is known already, as what an attach restates may be. */
static mt_block *add(mt_replay *replay, mt_blocks *blocks, const mt_event *event) {
    const mt_record *record = &event->record;
    if (blocks->map.count == MT_MAX_LIVE_BLOCKS)
        replay->cursor.status = MT_READ_TOO_LARGE;
    mt_block *block = mt_add_block(blocks, record->alloc.address);
    if (!block)
        return NULL;
    block->size = record->alloc.size;
    block->born = event->number;
    block->context = (uint32_t)record->alloc.context;
    block->shape = (uint32_t)record->alloc.shape;
    block->range =
        replay->ranges.count ? (uint32_t)mt_range_around(&replay->ranges, event->context->facts) : 0;
    block->kind = record->type == MT_CUDA_ALLOC ? (mt_memory_kind)record->alloc.kind : MT_MEMORY_DEVICE;
    block->is_older = event->context->is_older;
    block->is_for_graph = replay->captures > 0 && !event->context->sets_up_capture;
    return block;
}

static mt_totals *totals_of(mt_replay *replay, const mt_block *block) {
    return &replay->totals[replay->trace->contexts[block->context].facts->device];
}

static void follow_recomputation(mt_replay *replay, const mt_event *event) {
    if (!mt_sets_pace(replay->trace, event->context->facts) || replay->is_in_gap)
        return;
    if (!event->context->recomputes)
        replay->recomputing_since = MT_NEVER;
    else if (replay->recomputing_since == MT_NEVER)
        replay->recomputing_since = event->number;
}

static bool is_undecided(const mt_replay *replay, const mt_block *allocation) {
    return !allocation->is_segment && mt_may_be_for_segment(&replay->trace->contexts[allocation->context]);
}

/* A new segment's first tensor is at its start, and PyTorch's count already holds it. */
static void recognise_segment(mt_replay *replay, uint64_t address) {
    mt_block *segment = mt_find_block(&replay->cuda_allocations, address);
    if (segment && is_undecided(replay, segment)) {
        replay->undecided--;
        mt_count_cuda_allocation(totals_of(replay, segment), segment, -1);
        segment->is_segment = true;
        segment->kind = MT_MEMORY_DEVICE;
    }
}

static void allocate_tensor(mt_replay *replay, mt_event *event) {
    mt_block *block = event->block = add(replay, &replay->tensors, event);
    if (!block)
        return;
    block->is_direct = event->record.type == MT_CUDA_ALLOC;
    replay->has_direct_tensors |= block->is_direct;
    event->meaning = MT_TENSOR_BORN;
    follow_recomputation(replay, event);

    mt_totals *totals = totals_of(replay, block);
    mt_count_tensor(totals, block, 1);
    if (!event->record.alloc.restated && !replay->is_in_gap)
        totals->size_digest += mt_digest_of(totals->allocations++, block->size);
    if (replay->undecided > 0)
        recognise_segment(replay, block->address);
}

static void free_tensor(mt_replay *replay, mt_event *event) {
    bool is_direct = event->record.type == MT_CUDA_FREE;
    if (is_direct || replay->has_direct_tensors) {
        const mt_block *found = mt_find_block(&replay->tensors, event->record.free.address);
        if (!found || found->is_direct != is_direct)
            return;
    }
    mt_block *block = event->block = mt_take_block(&replay->tensors, event->record.free.address);
    if (!block)
        return;
    event->meaning = MT_TENSOR_DIED;
    event->context = &replay->trace->contexts[block->context];
    mt_count_tensor(totals_of(replay, block), block, -1);
}

static void allocate_on_host(mt_replay *replay, mt_event *event) {
    const mt_record *record = &event->record;
    allocate_tensor(replay, event);
    if (event->block)
        event->block->host =
            (mt_host_facts){(mt_host_kind)record->alloc.kind, (uint32_t)record->alloc.creator,
                            (uint32_t)record->alloc.serial, record->time};
}

static void give_origin(mt_replay *replay, const mt_record *record) {
    mt_block *block = mt_find_block(&replay->tensors, record->alloc.address);
    if (!block || block->host.kind == MT_HOST_PRIVATE)
        return;
    block->context = (uint32_t)record->alloc.context;
    block->shape = (uint32_t)record->alloc.shape;
    block->host.creator = (uint32_t)record->alloc.creator;
    block->host.serial = (uint32_t)record->alloc.serial;
}

static bool stands_for_tensor(const mt_replay *replay, const mt_event *event) {
    return mt_stands_for_tensor(replay->trace->uses_allocator,
                                event->context->facts->flags & MT_CONTEXT_ALLOCATOR,
                                event->record.alloc.kind);
}

static void allocate_cuda(mt_replay *replay, const mt_event *event) {
    mt_block *block = add(replay, &replay->cuda_allocations, event);
    if (!block)
        return;
    if (block->is_older) { /* PyTorch's own total, which follows, counts it. */
        block->is_segment = true;
        return;
    }
    /* A piece of an expandable segment need not have a tensor at its start, and a gap may not have kept it.
     */
    block->is_segment =
        event->context->is_by_allocator &&
        (block->kind == MT_MEMORY_PHYSICAL || (replay->is_in_gap && block->kind == MT_MEMORY_DEVICE));
    replay->undecided += is_undecided(replay, block);
    mt_count_cuda_allocation(totals_of(replay, block), block, 1);
    if (event->context->is_by_allocator)
        replay->allocators_latest = block->address;
}

static void free_cuda(mt_replay *replay, mt_event *event) {
    const mt_block *block = mt_take_block(&replay->cuda_allocations, event->record.free.address);
    if (!block) {
        free_tensor(replay, event);
        return;
    }
    replay->undecided -= is_undecided(replay, block);
    /* An expandable segment that cannot grow gives back pieces that PyTorch never counted. */
    if (!block->is_segment || block->kind != MT_MEMORY_PHYSICAL)
        event->context = &replay->trace->contexts[block->context];
    mt_count_cuda_allocation(totals_of(replay, block), block, -1);
}

static void map(mt_replay *replay, const mt_record *record) {
    const mt_block *memory = mt_find_block(&replay->cuda_allocations, record->map.allocation);
    mt_block *mapping =
        memory && memory->is_segment ? mt_add_block(&replay->mappings, record->map.address) : NULL;
    if (!mapping)
        return;
    mapping->size = record->map.size;
    mapping->context = memory->context;
    mapping->kind = memory->kind;
    mapping->is_segment = true;
    mapping->is_for_graph = memory->is_for_graph;
}

/* When CUDA refuses the allocator a segment, the allocator frees its cache and tries again. */
static void refuse(mt_replay *replay, mt_event *event) {
    const mt_context_traits *context = event->context;
    if (replay->trace->uses_allocator && mt_may_be_for_segment(context) &&
        !(context->facts->flags & MT_CONTEXT_ALLOCATOR))
        return;
    event->meaning = MT_TENSOR_REFUSED;
    follow_recomputation(replay, event);
}

/* A phase may end between the new total and the segment's first tensor, so the segment is known by its size.
 */
static void restate_segments(mt_replay *replay, mt_totals *totals, int64_t bytes) {
    const mt_block *latest = mt_find_block(&replay->cuda_allocations, replay->allocators_latest);
    if (latest && totals_of(replay, latest) == totals && (int64_t)latest->size == bytes - totals->segments)
        recognise_segment(replay, latest->address);
    replay->is_between_totals_and_block = bytes > totals->segments && totals->others > 0;
    mt_set_segments(totals, bytes);
}

static void follow_mark(mt_replay *replay, uint64_t kind) {
    if (kind == MT_MARK_BACKWARD_END)
        replay->recomputing_since = MT_NEVER;
    else if (kind == MT_MARK_CAPTURE_BEGIN)
        replay->captures++;
    else if (kind == MT_MARK_CAPTURE_END && replay->captures > 0)
        replay->captures--;
    else if (kind == MT_MARK_ATTACHED)
        replay->is_restating = false;
    else if (kind == MT_MARK_GPU_BEGINS)
        replay->ranges.count = 0;
}

__attribute__((noinline)) static void apply(mt_replay *replay, mt_event *event) {
    const mt_record *record = &event->record;
    const mt_context_traits *contexts = replay->trace->contexts;
    switch (record->type) {
    case MT_CUDA_ALLOC:
        event->context = &contexts[record->alloc.context];
        if (stands_for_tensor(replay, event))
            allocate_tensor(replay, event);
        else
            allocate_cuda(replay, event);
        break;
    case MT_HOST_ALLOC:
        event->context = &contexts[record->alloc.context];
        allocate_on_host(replay, event);
        break;
    case MT_HOST_ORIGIN:
        give_origin(replay, record);
        break;
    case MT_HOST_FREE:
        free_tensor(replay, event);
        break;
    case MT_CUDA_FREE:
        free_cuda(replay, event);
        break;
    case MT_MAP:
        map(replay, record);
        break;
    case MT_UNMAP:
        mt_take_block(&replay->mappings, record->unmap.address);
        break;
    case MT_RESERVED:
        restate_segments(replay, &replay->totals[record->reserved.device], (int64_t)record->reserved.bytes);
        break;
    case MT_OOM:
        event->context = &contexts[record->oom.context];
        refuse(replay, event);
        break;
    case MT_FAILED_CALL:
        event->context = &contexts[record->failed_call.context];
        break;
    case MT_UPLOAD:
        event->block = mt_find_block(&replay->tensors, record->upload.address);
        if (event->block)
            event->block->is_uploaded = true;
        break;
    case MT_LABEL:
        event->block = mt_find_block(&replay->tensors, record->label.address);
        break;
    case MT_RANGE_BEGIN:
    case MT_RANGE_END:
        event->range = mt_follow_range(&replay->ranges, replay->trace->reader, record);
        break;
    case MT_MARK:
        follow_mark(replay, record->mark.kind);
        break;
    case MT_GAP_BEGIN:
        replay->is_in_gap = true;
        replay->recomputing_since = MT_NEVER;
        recognise_segment(replay,
                          replay->allocators_latest); /* It may have been awaiting its first tensor. */
        break;
    case MT_GAP_TOTALS:
        replay->totals[record->gap_totals.device].allocations += record->gap_totals.allocations;
        replay->totals[record->gap_totals.device].size_digest += (uint32_t)record->gap_totals.digest;
        break;
    case MT_GAP_END:
        replay->is_in_gap = false;
        break;
    default:
        break;
    }
}

/* False for any other record. Between PyTorch's new total and its block, a new segment counts twice. */
static bool apply_measurement(mt_replay *replay, const mt_record *record) {
    if (!mt_is_measurement(record->type))
        return false;
    if (record->type == MT_POOL_RESERVED)
        mt_set_pools(&replay->totals[record->reserved.device], (int64_t)record->reserved.bytes);
    else if (replay->on_sample && !replay->is_between_totals_and_block && !replay->is_restating)
        replay->on_sample(replay->listener, replay, record);
    return true;
}

static bool is_out_of_view(mt_replay *replay, const mt_record *record) {
    if (record->type == MT_MARK && record->mark.kind == MT_MARK_GPU_BEGINS)
        replay->is_before_gpu = false;
    if (record->type == MT_GAP_TOTALS && record->gap_totals.device == MT_HOST_DEVICE)
        return !replay->trace->is_host_view;
    if (!mt_is_about_host(record->type))
        return replay->is_before_gpu && !replay->trace->is_host_view;
    if (replay->on_host)
        replay->on_host(replay->listener, record);
    return !replay->trace->is_host_view || record->type > MT_HOST_ORIGIN;
}

__attribute__((noinline)) static bool read_record(mt_replay *replay, mt_record *record) {
    mt_cursor *cursor = &replay->cursor;
    if (cursor->position == cursor->used) {
        mt_advance_progress(cursor->used);
        mt_shed_now_and_then(cursor->next_chunk * (MT_ROWS_BETWEEN_SHEDS / 16));
    }
    if (cursor->status != MT_READ_OK || !mt_next_event(replay->trace->reader, cursor, record))
        return false;
    if (mt_is_plausible(replay->trace, record))
        return true;
    cursor->status = MT_READ_DAMAGED;
    return false;
}

/* The host's view needs the GPU's blocks only for its phases. Within a pass, one birth tells as much as the
 * thousand like it that follow, and no death tells anything. */
static void skim(mt_replay *replay) {
    const mt_context_traits *contexts = replay->trace->contexts;
    const mt_plain_block *next = replay->next;
    for (uint64_t pass = replay->pass; pass && next < replay->ahead_end; next++)
        if ((next->size != 0) & (contexts[next->context].pass != pass))
            break;
    replay->next = next;
    if (next < replay->ahead_end && next->size)
        replay->pass = contexts[next->context].pass;
}

static bool read_ahead(mt_replay *replay) {
    if (replay->cursor.status != MT_READ_OK || (replay->is_before_gpu && !replay->trace->is_host_view))
        return false;
    size_t count = mt_next_plain_blocks(replay->trace->reader, &replay->cursor, replay->ahead,
                                        sizeof replay->ahead / sizeof *replay->ahead);
    replay->next = replay->ahead;
    replay->ahead_end = replay->ahead + count;
    return count > 0;
}

static bool read_plain_block(mt_replay *replay, mt_record *record) {
    do {
        if (replay->next == replay->ahead_end && !read_ahead(replay))
            return false;
        if (replay->skims_gpu)
            skim(replay);
    } while (replay->next == replay->ahead_end);
    const mt_plain_block *block = replay->next++;
    record->type = block->size ? MT_BLOCK_ALLOC : MT_BLOCK_FREE;
    record->time = block->time;
    record->alloc.address = block->address;
    record->alloc.size = block->size; /* And so a free is not the collector's. */
    record->alloc.context = block->context;
    record->alloc.shape = block->shape;
    record->alloc.restated = false;
    return true;
}

static bool read_in_view(mt_replay *replay, mt_record *record) {
    while (!read_plain_block(replay, record)) {
        if (!read_record(replay, record))
            return false;
        replay->pass = 0;
        if (!is_out_of_view(replay, record) && !apply_measurement(replay, record))
            break;
    }
    return true;
}

/* Flattened, since each call on the way of a block costs a twentieth of a report's time. */
__attribute__((flatten)) bool mt_replay_next(mt_replay *replay, mt_event *event) {
    if (!read_in_view(replay, &event->record) ||
        (replay->trace->last_position && replay->position == replay->trace->last_position))
        return false;
    replay->is_between_totals_and_block = false;
    event->number = replay->position++;
    event->meaning = MT_OTHER_EVENT;
    event->block = NULL;
    event->context = NULL;
    event->range.name = 0;
    if (event->record.type == MT_BLOCK_FREE) {
        free_tensor(replay, event);
    } else if (event->record.type == MT_BLOCK_ALLOC) {
        event->context = &replay->trace->contexts[event->record.alloc.context];
        if (replay->skims_gpu) /* The death of the last one here may have been passed over. */
            mt_take_block(&replay->tensors, event->record.alloc.address);
        allocate_tensor(replay, event);
    } else {
        apply(replay, event);
    }
    return true;
}

mt_read_status mt_replay_end(mt_replay *replay) {
    mt_read_status status = replay->cursor.status;
    mt_free_blocks(&replay->tensors);
    mt_free_blocks(&replay->cuda_allocations);
    mt_free_blocks(&replay->mappings);
    free(replay->ranges.items);
    mt_cursor_free(&replay->cursor);
    free(replay);
    return status;
}

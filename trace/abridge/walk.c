#include "trace/abridge/walk.h"

#include <errno.h>

/* A tensor, its segment and that segment's mapping may share an address. */
typedef enum { BLOCKS, CUDA_ALLOCATIONS, MAPPINGS, HOST_BLOCKS } address_space;

/* The keys of what is open, other than the user's ranges. */
enum { BACKWARD = 1, CAPTURE, UPDATE };

static uint64_t key_of(address_space space, uint64_t address) {
    return (address << 3 | space << 1) | 1;
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

mt_walk *mt_walk_begin(const mt_source *source) {
    mt_walk *walk = calloc(1, sizeof *walk);
    if (walk)
        walk->source = source;
    return walk;
}

static bool is_call(const mt_walk *walk) {
    uint64_t kind = walk->record.mark.kind;
    return walk->record.type == MT_MARK && walk->backward_depth == 0 &&
           (kind == MT_MARK_MODULE_CALL || (kind == MT_MARK_HOST_MODULE_CALL && !walk->has_gpu_tensor));
}

static bool is_work(const mt_walk *walk) {
    return walk->record.type == MT_MARK && !walk->is_in_gap && walk->backward_depth == 0 &&
           (is_call(walk) || walk->record.mark.kind == MT_MARK_BACKWARD_BEGIN);
}

bool mt_walk_read(mt_walk *walk) {
    mt_cursor *cursor = &walk->cursor;
    if (!walk->error && atomic_load_explicit(walk->source->is_cancelled, memory_order_relaxed))
        walk->error = ECANCELED;
    if (walk->error || walk->next_position >= walk->source->length)
        return false;
    uint32_t start = cursor->position == cursor->used ? 0 : cursor->position;
    if (!mt_next_record(&walk->source->chunks, cursor, MT_CHUNK_EVENTS, &walk->record)) {
        walk->error = cursor->status == MT_READ_SYSTEM_ERROR ? errno : EIO;
        return false;
    }
    walk->position = walk->next_position;
    walk->next_position += cursor->position - start;
    const mt_gap_pace *pace = &walk->pace;
    walk->begins_step = is_work(walk) &&
                        (pace->updates ? pace->is_after_update : !pace->backwards || pace->is_after_backward);
    return true;
}

static mt_walk_device *use_device(mt_walk *walk, uint64_t index) {
    index %= MT_MAX_DEVICES;
    if (index >= walk->devices_end && index != MT_HOST_DEVICE)
        walk->devices_end = (unsigned)index + 1;
    return &walk->devices[index];
}

/* Within an earlier gap, only its own totals tell. */
static void note_level(const mt_walk *walk, mt_walk_device *device) {
    if (walk->is_in_gap)
        return;
    device->has_recent = true;
    device->recent.allocated = device->allocated;
    device->recent.peak = larger(device->recent.peak, device->allocated);
}

static void add_tensor(mt_walk *walk, const mt_held *tensor) {
    mt_walk_device *device = use_device(walk, tensor->device);
    device->allocated += tensor->size;
    device->direct += tensor->is_direct ? tensor->size : 0;
    device->pools_serve_tensors |= tensor->is_pooled;
    note_level(walk, device);
    walk->has_gpu_tensor |= tensor->device != MT_HOST_DEVICE;
    walk->is_new_tensor = true;
    if (walk->is_in_gap)
        return;
    uint64_t spare = device->pools_serve_tensors ? larger(device->pools, device->pooled) - device->pooled : 0;
    device->recent.reserved = larger(device->recent.reserved, device->segments + device->direct + spare);
    if (!walk->record.alloc.restated) {
        device->recent.allocations++;
        device->recent.digest =
            (uint32_t)(device->recent.digest + mt_digest_of(device->allocations++, tensor->size));
    }
}

static mt_held *hold(mt_walk *walk, address_space space, uint64_t address) {
    size_t before = walk->live.count;
    mt_held *held = mt_map_enter(&walk->live, key_of(space, address), sizeof *held);
    if (!held)
        walk->error = ENOMEM;
    if (!held || walk->live.count == before)
        return NULL;
    held->born = walk->position;
    walk->effect = MT_OPENS;
    return walk->held = held;
}

static void allocate(mt_walk *walk, address_space space) {
    const __typeof__(walk->record.alloc) *alloc = &walk->record.alloc;
    mt_held *held = hold(walk, space, alloc->address);
    if (!held)
        return;
    unsigned facts = mt_facts_of(walk->source, alloc->context);
    held->size = alloc->size;
    held->device = (uint8_t)(facts & ~MT_ALLOCATOR_BIT);
    held->is_tensor = true;
    if (space == CUDA_ALLOCATIONS) {
        held->is_tensor = held->is_direct =
            mt_stands_for_tensor(walk->source->uses_allocator, facts & MT_ALLOCATOR_BIT, alloc->kind);
        held->is_pooled = alloc->kind == MT_MEMORY_POOLED;
        walk->devices[held->device].pooled += held->is_pooled ? held->size : 0;
    }
    if (held->is_tensor)
        add_tensor(walk, held);
}

static void release(mt_walk *walk, address_space space) {
    mt_held *held = mt_map_find(&walk->live, key_of(space, walk->record.free.address), sizeof *held);
    if (!held)
        return;
    walk->closed = *held;
    mt_map_remove(&walk->live, held, sizeof *held);
    held = walk->held = &walk->closed;
    walk->effect = MT_CLOSES;
    mt_walk_device *device = &walk->devices[held->device];
    device->pooled -= held->is_pooled ? held->size : 0;
    if (!held->is_tensor)
        return;
    device->allocated -= held->size;
    device->direct -= held->is_direct ? held->size : 0;
    note_level(walk, device);
}

static void amend(mt_walk *walk, uint64_t address) {
    static const address_space spaces[] = {BLOCKS, HOST_BLOCKS, CUDA_ALLOCATIONS};
    for (size_t i = 0; i < sizeof spaces / sizeof *spaces && walk->effect == MT_NO_EFFECT; i++)
        if ((walk->held = mt_map_find(&walk->live, key_of(spaces[i], address), sizeof(mt_held))))
            walk->effect = MT_AMENDS;
}

static void close_at(mt_walk *walk, size_t index) {
    walk->closed = walk->open[index];
    memmove(walk->open + index, walk->open + index + 1, (--walk->open_count - index) * sizeof *walk->open);
    walk->backward_depth -= walk->closed.key == BACKWARD;
    walk->update_depth -= walk->closed.key == UPDATE;
}

static void begin_open(mt_walk *walk, uint64_t key) {
    if (walk->open_count == MT_MOST_OPEN) /* A program may push at every step and never pop. */
        close_at(walk, 0);
    walk->held = &walk->open[walk->open_count++];
    *walk->held = (mt_held){key, .born = walk->position};
    walk->effect = MT_OPENS;
    walk->backward_depth += key == BACKWARD;
    walk->update_depth += key == UPDATE;
}

/* Whether it was open. */
static bool end_open(mt_walk *walk, uint64_t key) {
    for (size_t index = walk->open_count; index-- > 0;) {
        if (walk->open[index].key != key)
            continue;
        close_at(walk, index);
        walk->held = &walk->closed;
        walk->effect = MT_CLOSES;
        return true;
    }
    return false;
}

static void follow_range(mt_walk *walk) {
    const __typeof__(walk->record.range) *range = &walk->record.range;
    uint64_t key = range->track                                 ? range->track << 32 ^ range->thread << 3 ^ 4
                   : mt_names_update(walk->source, range->name) ? UPDATE
                                                                : range->name << 3;
    if (walk->record.type == MT_RANGE_BEGIN) {
        begin_open(walk, key);
    } else if (end_open(walk, key) && key == UPDATE && walk->update_depth == 0 && !walk->is_in_gap) {
        /* Several optimizers may share one backward pass. */
        walk->pace.updates += !walk->pace.is_after_update || (!walk->pace.backwards && !walk->backward_depth);
        walk->pace.is_after_update = true;
    }
}

static void follow_mark(mt_walk *walk) {
    if (is_work(walk)) {
        walk->pace.calls += is_call(walk);
        walk->pace.is_after_update = walk->pace.is_after_backward = false;
    }
    switch (walk->record.mark.kind) {
    case MT_MARK_BACKWARD_BEGIN:
        begin_open(walk, BACKWARD);
        break;
    case MT_MARK_BACKWARD_END:
        if (end_open(walk, BACKWARD) && walk->backward_depth == 0 && !walk->is_in_gap) {
            walk->pace.backwards++;
            walk->pace.is_after_backward = true;
        }
        break;
    case MT_MARK_CAPTURE_BEGIN:
        begin_open(walk, CAPTURE);
        break;
    case MT_MARK_CAPTURE_END:
        end_open(walk, CAPTURE);
        break;
    case MT_MARK_GPU_BEGINS: /* The open ranges begin again. */
        for (size_t index = walk->open_count; index-- > 0;)
            if (walk->open[index].key != BACKWARD)
                close_at(walk, index);
        break;
    default:
        break;
    }
}

static void add_earlier_totals(mt_walk *walk, const mt_gap_totals *earlier) {
    mt_walk_device *device = use_device(walk, earlier->device);
    mt_gap_totals *recent = &device->recent;
    device->has_recent = true;
    device->allocations += earlier->allocations;
    *recent = (mt_gap_totals){.peak = larger(recent->peak, earlier->peak),
                              .allocated = earlier->allocated,
                              .reserved = larger(recent->reserved, earlier->reserved),
                              .allocations = recent->allocations + earlier->allocations,
                              .digest = (uint32_t)(recent->digest + earlier->digest)};
}

static void add_earlier_pace(mt_gap_pace *pace, const mt_gap_pace *earlier) {
    *pace = (mt_gap_pace){pace->updates + earlier->updates, pace->backwards + earlier->backwards,
                          pace->calls + earlier->calls, earlier->is_after_update, earlier->is_after_backward};
}

void mt_walk_apply(mt_walk *walk) {
    const mt_record *record = &walk->record;
    walk->effect = MT_NO_EFFECT;
    walk->is_new_tensor = walk->is_refusal = false;
    switch (record->type) {
    case MT_BLOCK_ALLOC:
        allocate(walk, BLOCKS);
        break;
    case MT_BLOCK_FREE:
        release(walk, BLOCKS);
        break;
    case MT_CUDA_ALLOC:
        allocate(walk, CUDA_ALLOCATIONS);
        break;
    case MT_CUDA_FREE:
        release(walk, CUDA_ALLOCATIONS);
        break;
    case MT_HOST_ALLOC:
        allocate(walk, HOST_BLOCKS);
        break;
    case MT_HOST_FREE:
        release(walk, HOST_BLOCKS);
        break;
    case MT_MAP:
        hold(walk, MAPPINGS, record->map.address);
        break;
    case MT_UNMAP:
        release(walk, MAPPINGS);
        break;
    case MT_UPLOAD:
    case MT_LABEL:
    case MT_HOST_ORIGIN:
        amend(walk, record->field[0]);
        break;
    case MT_RANGE_BEGIN:
    case MT_RANGE_END:
        follow_range(walk);
        break;
    case MT_MARK:
        follow_mark(walk);
        break;
    case MT_RESERVED:
        use_device(walk, record->reserved.device)->segments = record->reserved.bytes;
        break;
    case MT_POOL_RESERVED:
        use_device(walk, record->reserved.device)->pools = record->reserved.bytes;
        break;
    case MT_OOM:
        walk->is_refusal = !walk->source->uses_allocator ||
                           mt_facts_of(walk->source, record->oom.context) & MT_ALLOCATOR_BIT;
        break;
    case MT_GAP_BEGIN:
        walk->is_in_gap = true;
        break;
    case MT_GAP_TOTALS:
        add_earlier_totals(walk, &record->gap_totals);
        break;
    case MT_GAP_END:
        walk->is_in_gap = false;
        add_earlier_pace(&walk->pace, &record->gap_pace);
        break;
    default:
        break;
    }
}

void mt_walk_visit(mt_walk *walk, void (*visit)(void *owner, const mt_held *held), void *owner) {
    for (size_t i = 0; i < mt_map_capacity(&walk->live); i++) {
        const mt_held *held = (const mt_held *)mt_map_slot(&walk->live, i, sizeof *held);
        if (held->key)
            visit(owner, held);
    }
    for (size_t i = 0; i < walk->open_count; i++)
        visit(owner, &walk->open[i]);
}

bool mt_walk_end(mt_walk *walk) {
    int error = walk->error;
    free(walk->live.slots);
    mt_cursor_free(&walk->cursor);
    free(walk);
    errno = error;
    return error == 0;
}

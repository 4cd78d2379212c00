#include "interpose/sources/torch/sleep.h"

#include "base/list.h"
#include "base/scope.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/stack/context.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

typedef struct {
    uint64_t address, size, context, shape;
} block;

typedef struct {
    uint64_t address, size;
    unsigned device;
    bool is_asleep;
    MT_LIST(block) blocks;
} segment;

_Atomic bool mt_has_pool_segments;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *segments; /* a tsearch tree */
static struct { _Atomic uint64_t allocated, reserved; } asleep[MT_MAX_DEVICES];

static int by_overlap(const void *a, const void *b) {
    const segment *first = a, *second = b;
    return (first->address >= second->address + second->size) -
           (second->address >= first->address + first->size);
}

static segment *any_in(uint64_t start, uint64_t end) {
    segment **node =
        start < end ? tfind(&(segment){.address = start, .size = end - start}, &segments, by_overlap) : NULL;
    return node ? *node : NULL;
}

static void visit(uint64_t start, uint64_t end, void (*change)(segment *found)) {
    for (segment *found; (found = any_in(start, end));) {
        visit(start, found->address, change);
        start = found->address + found->size;
        change(found);
    }
}

static void fall_asleep(segment *sleeper) {
    if (sleeper->is_asleep)
        return;
    sleeper->is_asleep = true;
    asleep[sleeper->device].reserved += sleeper->size;
    MT_EACH(each, sleeper->blocks) {
        asleep[sleeper->device].allocated += each->size;
        mt_emit(&(mt_record){.type = MT_BLOCK_FREE, .free.address = each->address});
    }
    uint32_t context = mt_capture_context(MT_ASKED_OF_CUDA, sleeper->device);
    mt_emit(&(mt_record){.type = MT_CUDA_ALLOC,
                         .alloc = {sleeper->address, sleeper->size, context, .kind = MT_MEMORY_ASLEEP}});
}

static void end_sleep(segment *sleeper) {
    sleeper->is_asleep = false;
    asleep[sleeper->device].reserved -= sleeper->size;
    MT_EACH(each, sleeper->blocks)
        asleep[sleeper->device].allocated -= each->size;
    mt_emit(&(mt_record){.type = MT_CUDA_FREE, .free.address = sleeper->address});
}

static void wake(segment *sleeper) {
    mt_ledger_adopt(sleeper->address, sleeper->size, mt_capture_context(MT_FOUND_SEGMENT, sleeper->device));
    if (!sleeper->is_asleep) /* It is mapped in several parts. */
        return;
    end_sleep(sleeper);
    MT_EACH(each, sleeper->blocks)
        mt_emit(
            &(mt_record){.type = MT_BLOCK_ALLOC,
                         .alloc = {each->address, each->size, each->context, each->shape, .restated = true}});
}

static void free_segment(void *gone) {
    free(((segment *)gone)->blocks.items);
    free(gone);
}

static void drop(segment *gone) {
    if (gone->is_asleep)
        end_sleep(gone);
    tdelete(gone, &segments, by_overlap);
    free_segment(gone);
}

void mt_add_pool_segment(unsigned device, uint64_t address, uint64_t size) {
    segment *added = malloc(sizeof *added);
    MT_LOCK(&lock);
    visit(address, address + size, drop);
    if (added)
        *added = (segment){address, size, .device = device};
    if (added && tsearch(added, &segments, by_overlap)) {
        mt_has_pool_segments = true;
        mt_disturbances++;
    } else {
        free(added);
        mt_count_loss();
    }
}

void mt_remove_pool_segment(uint64_t address) {
    MT_LOCK(&lock);
    visit(address, address + 1, drop);
}

/* Both return the change in the bytes of the segment's blocks. */
static uint64_t add_block(segment *owner, const mt_record *event) {
    block *added = MT_TRY_APPEND(owner->blocks);
    if (!added) {
        mt_count_loss();
        return 0;
    }
    *added = (block){event->alloc.address, event->alloc.size, event->alloc.context, event->alloc.shape};
    return added->size;
}

static uint64_t remove_block(segment *owner, uint64_t address) {
    MT_EACH(each, owner->blocks) {
        if (each->address == address) {
            uint64_t size = each->size;
            *each = owner->blocks.items[--owner->blocks.count];
            return -size;
        }
    }
    return 0;
}

void mt_emit_unless_asleep(mt_record *event) {
    uint64_t address = event->field[0], change = 0;
    MT_LOCK(&lock);
    segment *owner = any_in(address, address + 1);
    if (owner)
        change = event->type == MT_BLOCK_ALLOC ? add_block(owner, event) : remove_block(owner, address);
    if (owner && owner->is_asleep)
        asleep[owner->device].allocated += change;
    else
        mt_emit(event);
}

void mt_leave_out_sleepers(unsigned device, uint64_t *allocated, uint64_t *reserved) {
    *allocated = mt_less(*allocated, asleep[device].allocated);
    *reserved = mt_less(*reserved, asleep[device].reserved);
}

static void on_unmapping(uint64_t address, uint64_t size) {
    if (!mt_has_pool_segments)
        return;
    MT_LOCK(&lock);
    visit(address, address + size, fall_asleep);
}
MT_LISTEN(unmaps, on_unmapping);

static void on_mapping(uint64_t address, uint64_t size) {
    if (!mt_has_pool_segments)
        return;
    MT_LOCK(&lock);
    visit(address, address + size, wake);
}
MT_LISTEN(has_mapped, on_mapping);

static void forget_pool_segments(void) {
    MT_LOCK(&lock);
    tdestroy(segments, free_segment);
    segments = NULL;
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++)
        asleep[device].allocated = asleep[device].reserved = 0;
}
MT_LISTEN(attach_prepares, forget_pool_segments);

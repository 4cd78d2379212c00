#include "interpose/runtime/host_blocks.h"

#include "base/scope.h"
#include "interpose/runtime/peaks.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mt_host_block block;
    /* PyTorch reports an unmapping after the fact, by when another thread may have the address. */
    uint32_t frees_to_come;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *entries; /* a tsearch tree */
MT_QUICK_DATA static _Atomic uint64_t total, in_files;

enum { FILTER_BITS = 12 };
static _Atomic uint32_t starts[1 << FILTER_BITS]; /* counts of blocks, by a hash of their addresses */

static _Atomic uint32_t *starts_near(uintptr_t address) {
    return &starts[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FILTER_BITS)];
}

MT_QUICK bool mt_may_be_host_block(uintptr_t address) {
    return total > 0 && *starts_near(address) > 0;
}

static int by_overlap(const void *a, const void *b) {
    const mt_host_block *first = a, *second = b;
    return (first->address >= second->address + second->size) -
           (second->address >= first->address + first->size);
}

static entry *any_in(uintptr_t address, uint64_t size) {
    entry **node = tfind(&(mt_host_block){.address = address, .size = size}, &entries, by_overlap);
    return node ? *node : NULL;
}

static bool is_mapped(mt_host_kind kind) {
    return kind == MT_HOST_SHARED || kind == MT_HOST_FILE;
}

static void count(const mt_host_block *block, uint64_t change) {
    *(block->kind == MT_HOST_FILE ? &in_files : &total) += change;
    mt_note_total(MT_LEVEL_TENSORS, MT_HOST_DEVICE, total + in_files);
    MT_NOTIFY(host_total, total);
}

static void drop(entry *old) {
    const mt_host_block *block = &old->block;
    tdelete(old, &entries, by_overlap);
    --*starts_near(block->address);
    count(block, -block->size);
    mt_emit(
        &(mt_record){.type = MT_HOST_FREE,
                     .host_free = {block->address, block->size, block->kind, mt_this_thread.is_collecting}});
    free(old);
}

static void announce(mt_record_type type, const mt_host_block *block) {
    mt_emit(&(mt_record){.type = type,
                         .alloc = {block->address,
                                   block->size,
                                   block->context,
                                   block->shape,
                                   false,
                                   block->kind,
                                   {block->creator},
                                   block->serial,
                                   block->asked}});
}

void mt_amend_host_block(mt_host_block block) {
    MT_LOCK(&lock);
    entry *found = any_in(block.address, 1);
    if (found && found->block.address == block.address && found->block.size == block.size) {
        found->block = block;
        announce(MT_HOST_ORIGIN, &block);
    }
}

void mt_add_host_block(mt_host_block block) {
    entry *added = malloc(sizeof *added);
    uint32_t frees_to_come = 0;
    MT_LOCK(&lock);
    for (entry *old; (old = any_in(block.address, block.size)); drop(old))
        if (old->block.address == block.address && is_mapped(old->block.kind) && is_mapped(block.kind))
            frees_to_come = old->frees_to_come + 1;
    if (added)
        *added = (entry){block, frees_to_come};
    if (added && tsearch(added, &entries, by_overlap)) {
        ++*starts_near(block.address);
        count(&block, block.size);
        announce(MT_HOST_ALLOC, &block);
    } else {
        free(added);
        mt_count_loss();
    }
}

bool mt_remove_host_block(uintptr_t address, mt_host_kind kind, mt_host_block *removed) {
    MT_LOCK(&lock);
    entry *found = any_in(address, 1);
    if (!found || found->block.address != address ||
        (found->block.kind != kind && !(is_mapped(kind) && is_mapped(found->block.kind))))
        return false;
    if (found->frees_to_come > 0) {
        found->frees_to_come--;
        return false;
    }
    if (removed)
        *removed = found->block;
    drop(found);
    return true;
}

bool mt_find_host_block(uintptr_t address, mt_host_block *found) {
    MT_LOCK(&lock);
    const entry *holder = any_in(address, 1);
    if (holder)
        *found = holder->block;
    return holder != NULL;
}

uint64_t mt_host_bytes(void) {
    return total;
}

static void clear_host_blocks(void) {
    MT_LOCK(&lock);
    tdestroy(entries, free);
    memset((void *)starts, 0, sizeof starts);
    entries = NULL;
    total = in_files = 0;
}
MT_LISTEN(attach_prepares, clear_host_blocks);

static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    entries = NULL;
    total = in_files = 0;
}
MT_LISTEN(forked, reset_in_child);

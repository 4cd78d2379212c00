/* What is live, by address. */
#pragma once

#include "base/keys.h"
#include "base/map.h"
#include "base/text.h"
#include "trace/records.h"

/* What a block on the host has besides. */
typedef struct {
    mt_host_kind kind;
    uint32_t creator, serial;
    uint64_t microseconds; /* of its birth */
} mt_host_facts;

/* A tensor, a CUDA allocation or a mapping. */
typedef struct mt_block {
    uint64_t address, size;
    uint64_t born; /* the number of its event */
    uint32_t context, shape;
    uint32_t range; /* the name of the user's innermost range at its birth, or 0 */
    mt_memory_kind kind;
    mt_host_facts host;
    bool is_uploaded;  /* has received a copy from the host */
    bool is_direct;    /* a tensor that is a CUDA allocation itself */
    bool is_segment;   /* the allocator carves tensors from it */
    bool is_older;     /* than an attach */
    bool is_for_graph; /* made while a CUDA graph was being captured */
    void *note;        /* the caller's, from malloc; freed with the block */
    struct mt_block *older, *newer;
} mt_block;

/* Start it zeroed. */
typedef struct {
    mt_block *oldest, *newest;
    mt_block *spare;
    mt_map map;
} mt_blocks;

typedef struct {
    uint64_t address_plus_one;
    mt_block *block;
} mt_block_entry;

static inline mt_block *mt_find_block(const mt_blocks *blocks, uint64_t address) {
    const mt_block_entry *entry = mt_map_find(&blocks->map, address + 1, sizeof *entry);
    return entry ? entry->block : NULL;
}

/* Zero but for its address, which is not the highest of all. NULL if there is one already. */
static inline mt_block *mt_add_block(mt_blocks *blocks, uint64_t address) {
    size_t before = blocks->map.count;
    mt_block_entry *entry = mt_map_enter(&blocks->map, address + 1, sizeof *entry);
    if (!entry)
        mt_out_of_memory();
    if (blocks->map.count == before)
        return NULL;
    mt_block *added = blocks->spare ? blocks->spare : mt_allocate(1, sizeof *added);
    blocks->spare = added->newer;
    if (added->note)
        free(added->note);
    *added = (mt_block){.address = address, .older = blocks->newest};
    *(blocks->newest ? &blocks->newest->newer : &blocks->oldest) = added;
    return entry->block = blocks->newest = added;
}

/* Removes the block at an address, if there is one. It can be read until the next is added. */
static inline mt_block *mt_take_block(mt_blocks *blocks, uint64_t address) {
    mt_block_entry *entry = mt_map_find(&blocks->map, address + 1, sizeof *entry);
    if (!entry)
        return NULL;
    mt_block *block = entry->block;
    mt_map_remove(&blocks->map, entry, sizeof *entry);
    *(block->older ? &block->older->newer : &blocks->oldest) = block->newer;
    *(block->newer ? &block->newer->older : &blocks->newest) = block->older;
    block->newer = blocks->spare;
    return blocks->spare = block;
}

void mt_free_blocks(mt_blocks *blocks);

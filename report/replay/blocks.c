#include "report/replay/blocks.h"

mt_block *mt_find_block(mt_block *blocks, uint64_t address) {
    mt_block *found;
    HASH_FIND(hh, blocks, &address, sizeof address, found);
    return found;
}

mt_block *mt_add_block(mt_block **blocks, mt_block block) {
    mt_block *added = mt_allocate(1, sizeof *added);
    *added = block;
    HASH_ADD(hh, *blocks, address, sizeof added->address, added);
    return added;
}

void mt_free_block(mt_block *block) {
    if (block)
        free(block->note);
    free(block);
}

void mt_free_blocks(mt_block **blocks) {
    mt_block *next = *blocks;
    HASH_CLEAR(hh, *blocks);
    while (next) {
        mt_block *freed = next;
        next = freed->hh.next;
        mt_free_block(freed);
    }
}

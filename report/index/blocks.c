#include "report/index/blocks.h"

static void free_list(mt_block *next) {
    while (next) {
        mt_block *freed = next;
        next = freed->newer;
        free(freed->note);
        free(freed);
    }
}

void mt_free_blocks(mt_blocks *blocks) {
    free_list(blocks->oldest);
    free_list(blocks->spare);
    free(blocks->map.slots);
}

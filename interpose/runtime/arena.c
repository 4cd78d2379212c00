#include "interpose/runtime/arena.h"

#include "base/list.h"

/* Blocks double, so that a small arena wastes little. */
enum { FIRST_BLOCK = 512, LARGEST_BLOCK = 64 << 10, ALIGNMENT = 8 };

typedef struct mt_arena_block {
    struct mt_arena_block *older;
    size_t used, size;
    char bytes[];
} block;

void *mt_arena_take(mt_arena *arena, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    block *newest = arena->newest;
    if (!newest || newest->size - newest->used < size) {
        size_t room = mt_larger(newest ? mt_smaller(2 * newest->size, LARGEST_BLOCK) : FIRST_BLOCK, size);
        if (!(newest = malloc(sizeof *newest + room)))
            return NULL;
        *newest = (block){arena->newest, .size = room};
        arena->newest = newest;
    }
    newest->used += size;
    return newest->bytes + newest->used - size;
}

void mt_arena_free(mt_arena *arena) {
    for (block *each = arena->newest, *older; each; each = older) {
        older = each->older;
        free(each);
    }
    arena->newest = NULL;
}

/* Memory that is taken in small pieces and freed all at once. The pieces lie together and in order, where
 * malloc would scatter them through the job's heap, each on a page that the processor must look up. */
#pragma once

#include <stddef.h>

/* Start it zeroed. Not thread-safe. */
typedef struct {
    struct mt_arena_block *newest;
} mt_arena;

/* Aligned to 8 bytes. NULL if memory ran out. */
void *mt_arena_take(mt_arena *arena, size_t size);

void mt_arena_free(mt_arena *arena);

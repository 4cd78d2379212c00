/* The one hash map: open addressing, with its entries in place. Running out of memory is not fatal.
 *
 * An entry is a struct of the caller's that begins with its uint64_t key, which is never 0. Each function
 * takes the entry's size, so that it is a constant once inlined. Adding or removing moves other entries. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Start it zeroed; free its slots. */
typedef struct {
    uint64_t *slots;
    size_t count, mask;
} mt_map;

static inline uint64_t *mt_map_slot(const mt_map *map, size_t index, size_t size) {
    return map->slots + index * (size / sizeof *map->slots);
}

static inline size_t mt_map_capacity(const mt_map *map) {
    return map->slots ? map->mask + 1 : 0;
}

static inline size_t mt_map_home(const mt_map *map, uint64_t key) {
    return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> __builtin_clzll(map->mask | 1)) & map->mask;
}

/* The slot that holds the key, or the empty one that would. */
static inline uint64_t *mt_map_probe(const mt_map *map, uint64_t key, size_t size) {
    for (size_t index = mt_map_home(map, key);; index = (index + 1) & map->mask) {
        uint64_t *slot = mt_map_slot(map, index, size);
        if (*slot == key || *slot == 0)
            return slot;
    }
}

static inline void *mt_map_find(const mt_map *map, uint64_t key, size_t size) {
    uint64_t *slot = map->count ? mt_map_probe(map, key, size) : NULL;
    return slot && *slot ? slot : NULL;
}

/* For a key that will soon be looked for. */
static inline void mt_map_prefetch(const mt_map *map, uint64_t key, size_t size) {
    __builtin_prefetch(mt_map_slot(map, mt_map_home(map, key), size));
}

static inline bool mt_map_grow(mt_map *map, size_t size) {
    size_t capacity = map->slots ? 2 * mt_map_capacity(map) : 64;
    mt_map larger = {calloc(capacity, size), map->count, capacity - 1};
    if (!larger.slots)
        return false;
    for (size_t index = 0; index < mt_map_capacity(map); index++) {
        const uint64_t *slot = mt_map_slot(map, index, size);
        if (*slot)
            memcpy(mt_map_probe(&larger, *slot, size), slot, size);
    }
    free(map->slots);
    *map = larger;
    return true;
}

/* Grows the map first if it has `room` entries. */
static inline void *mt_map_enter_within(mt_map *map, uint64_t key, size_t size, size_t room) {
    if ((!map->slots || map->count >= room) && !mt_map_grow(map, size))
        return NULL;
    uint64_t *slot = mt_map_probe(map, key, size);
    map->count += *slot == 0;
    *slot = key;
    return slot;
}

/* The key's entry, which is otherwise zero if it is new. NULL if memory ran out. */
static inline void *mt_map_enter(mt_map *map, uint64_t key, size_t size) {
    /* Sparse while that is cheap, since each collision is a mispredicted branch. */
    return mt_map_enter_within(map, key, size, map->mask < 1 << 16 ? map->mask / 8 : map->mask / 2);
}

/* The same with at most four slots an entry, for a map that lasts and takes the job's memory. Key 0 gives
 * NULL. */
static inline void *mt_map_enter_densely(mt_map *map, uint64_t key, size_t size) {
    return key ? mt_map_enter_within(map, key, size, map->mask / 2) : NULL;
}

/* Visits every slot, the empty ones too: their key is 0. Removing an entry may move another into its slot. */
#define MT_EACH_SLOT(type, slot, map)                                                                        \
    for (type *slot = (type *)(map).slots; /* NOLINT(bugprone-macro-parentheses) */                          \
         (slot) < (type *)(map).slots + mt_map_capacity(&(map)); (slot)++)

static inline void mt_map_remove(mt_map *map, void *entry, size_t size) {
    size_t hole = (size_t)((char *)entry - (char *)map->slots) / size;
    for (size_t index = (hole + 1) & map->mask;; index = (index + 1) & map->mask) {
        const uint64_t *slot = mt_map_slot(map, index, size);
        if (*slot == 0)
            break;
        if (((index - mt_map_home(map, *slot)) & map->mask) >= ((index - hole) & map->mask)) {
            memcpy(mt_map_slot(map, hole, size), slot, size);
            hole = index;
        }
    }
    memset(mt_map_slot(map, hole, size), 0, size);
    map->count--;
}

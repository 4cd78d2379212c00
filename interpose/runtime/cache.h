/* A map from bytes to a few small numbers. Keys are compared in full, so a hit is never wrong.
 * Training steps repeat, so it first tries the key that followed the latest one last time, and saves the
 * cache misses of a hash look-up.
 *
 * Not thread-safe: a cache is either one thread's or under a lock. Start it zeroed. */
#pragma once

#include "base/map.h"
#include "interpose/runtime/arena.h"

/* An entry's value, which its key follows. Both stay where they are until the cache is cleared. */
typedef struct {
    uint32_t id;
    uint32_t extra[3];
} mt_cached;

static inline const void *mt_key_of(const mt_cached *value) {
    return value + 1;
}

static inline mt_cached *mt_value_of_key(const void *key) {
    return (mt_cached *)key - 1;
}

typedef struct mt_cache {
    mt_map *map; /* not in place, since static TLS is scarce for a library that an attach loads late */
    mt_arena entries;
    struct mt_cache_entry *latest;
    uint32_t bytes;
    bool is_threads_own;
    struct mt_cache *next_of_thread;
} mt_cache;

const mt_cached *mt_cache_find(mt_cache *cache, const void *key, size_t size);

/* A key that is there already keeps its value. NULL if memory ran out. */
const mt_cached *mt_cache_add(mt_cache *cache, const void *key, size_t size, mt_cached value);

/* Adds to a thread-local cache of what can be computed again. Such a cache is bounded, and freed with its
 * thread. Clearing one raises the thread's count of such clearings. */
const mt_cached *mt_cache_remember(mt_cache *cache, const void *key, size_t size, mt_cached value);

void mt_cache_clear(mt_cache *cache);

#include "interpose/runtime/cache.h"

#include "base/hash.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/thread.h"

#include <pthread.h>

/* A thread's cache is emptied past THREAD_CACHE_LIMIT, or past SMALL_CACHE if all together pass
 * LIMIT_OF_ALL. */
enum { THREAD_CACHE_LIMIT = 4 << 20, SMALL_CACHE = 64 << 10, LIMIT_OF_ALL = 10 << 20 };

/* OVERHEAD is what an entry takes besides itself: up to four slots of the map. */
enum { OVERHEAD = 64 };

/* Apart from the map, since entries point at each other and a map's slots move. */
typedef struct mt_cache_entry {
    struct mt_cache_entry *successor;
    size_t size;
    mt_cached value;
    unsigned char key[];
} entry;

typedef struct {
    uint64_t hash;
    entry *entry;
} slot;

static pthread_key_t threads_caches;
static bool has_thread_key;
static _Atomic size_t bytes_of_threads;

static void make_latest(mt_cache *cache, entry *used) {
    if (cache->latest && cache->latest->successor != used)
        cache->latest->successor = used;
    cache->latest = used;
    if (used->successor) {
        __builtin_prefetch(&used->successor->successor);
        __builtin_prefetch((const char *)&used->successor->successor + MT_CACHE_LINE);
    }
}

static bool has_key(const entry *known, const void *key, size_t size) {
    return known->size == size && memcmp(known->key, key, size) == 0;
}

/* Gives the map's key for these bytes too: their hash, or the next free one if other bytes have that. */
__attribute__((noinline)) static entry *look_up(const mt_cache *cache, const void *key, size_t size,
                                                uint64_t *hash) {
    for (*hash = XXH3_64bits(key, size) | 1;; *hash += 2) {
        const slot *found = cache->map ? mt_map_find(cache->map, *hash, sizeof *found) : NULL;
        if (!found || has_key(found->entry, key, size))
            return found ? found->entry : NULL;
    }
}

const mt_cached *mt_cache_find(mt_cache *cache, const void *key, size_t size) {
    entry *found = cache->latest ? cache->latest->successor : NULL;
    if (!found || !has_key(found, key, size))
        found = look_up(cache, key, size, &(uint64_t){0});
    if (!found)
        return NULL;
    make_latest(cache, found);
    return &found->value;
}

const mt_cached *mt_cache_add(mt_cache *cache, const void *key, size_t size, mt_cached value) {
    uint64_t hash;
    const entry *known = look_up(cache, key, size, &hash);
    if (known)
        return &known->value;
    if (!cache->map && !(cache->map = calloc(1, sizeof *cache->map)))
        return NULL;
    entry *added = mt_arena_take(&cache->entries, sizeof *added + size);
    slot *taken = added ? mt_map_enter_densely(cache->map, hash, sizeof *taken) : NULL;
    if (!taken)
        return NULL;
    *added = (entry){.size = size, .value = value};
    memcpy(added->key, key, size);
    taken->entry = added;
    cache->bytes += (uint32_t)(sizeof *added + size + OVERHEAD);
    if (cache->is_threads_own)
        bytes_of_threads += sizeof *added + size + OVERHEAD;
    make_latest(cache, added);
    return &added->value;
}

void mt_cache_clear(mt_cache *cache) {
    if (!cache->map)
        return;
    mt_arena_free(&cache->entries);
    free(cache->map->slots);
    free(cache->map);
    cache->map = NULL;
    if (cache->is_threads_own) {
        bytes_of_threads -= cache->bytes;
        mt_this_thread.caches_cleared++;
    }
    cache->latest = NULL;
    cache->bytes = 0;
}

static void clear_at_thread_exit(void *first) {
    for (mt_cache *cache = first; cache; cache = cache->next_of_thread) {
        mt_cache_clear(cache);
        cache->is_threads_own = false;
    }
}

/* For a forked child: empties this thread's caches without freeing them, which would copy their pages. */
static void reset_in_child(void) {
    bytes_of_threads = 0;
    for (mt_cache *cache = has_thread_key ? pthread_getspecific(threads_caches) : NULL; cache;
         cache = cache->next_of_thread)
        *cache = (mt_cache){.is_threads_own = true, .next_of_thread = cache->next_of_thread};
}
MT_LISTEN(forked, reset_in_child);

static void create_key(void) {
    has_thread_key = pthread_key_create(&threads_caches, clear_at_thread_exit) == 0;
}

const mt_cached *mt_cache_remember(mt_cache *cache, const void *key, size_t size, mt_cached value) {
    if (!cache->is_threads_own) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, create_key);
        if (!has_thread_key)
            return NULL;
        cache->next_of_thread = pthread_getspecific(threads_caches);
        if (pthread_setspecific(threads_caches, cache) != 0)
            return NULL;
        cache->is_threads_own = true;
    }
    if (cache->bytes > (bytes_of_threads > LIMIT_OF_ALL ? SMALL_CACHE : THREAD_CACHE_LIMIT))
        mt_cache_clear(cache);
    return mt_cache_add(cache, key, size, value);
}

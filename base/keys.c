#include "base/keys.h"

#include "base/hash.h"

/* A key is known by its hash of 128 bits, so that it need not be kept. */
typedef struct {
    uint64_t low, high;
    size_t number;
} entry;

/* Moves the low half on to where the key is, or would go. */
static entry *find(const mt_keys *keys, XXH128_hash_t *hash) {
    for (hash->low64 |= 1;; hash->low64 += 2) {
        entry *found = mt_map_find(&keys->map, hash->low64, sizeof *found);
        if (!found || found->high == hash->high64)
            return found;
    }
}

size_t mt_key_number(mt_keys *keys, const void *key, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(key, size);
    entry *found = find(keys, &hash);
    if (!found) {
        found = mt_checked(mt_map_enter(&keys->map, hash.low64, sizeof *found));
        *found = (entry){hash.low64, hash.high64, keys->count++};
    }
    return found->number;
}

size_t mt_find_key(const mt_keys *keys, const void *key, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(key, size);
    const entry *found = find(keys, &hash);
    return found ? found->number : SIZE_MAX;
}

/* Numbers distinct keys of any size from 0, in order of first appearance. For the command alone: it ends if
 * memory runs out. */
#pragma once

#include "base/list.h"
#include "base/map.h"

/* Start it zeroed. Keys are compared as bytes, so they must have no padding. */
typedef struct {
    mt_map map;
    size_t count;
} mt_keys;

size_t mt_key_number(mt_keys *keys, const void *key, size_t size);

/* Numbers the key, and says whether this is its first appearance. */
static inline bool mt_is_new_key(mt_keys *keys, const void *key, size_t size) {
    size_t known = keys->count;
    return mt_key_number(keys, key, size) == known;
}

/* SIZE_MAX if the key has not appeared. */
size_t mt_find_key(const mt_keys *keys, const void *key, size_t size);

static inline void mt_keys_free(mt_keys *keys) {
    free(keys->map.slots);
    *keys = (mt_keys){0};
}

/* The row of a list that has this key's number, added if the key is new. */
#define MT_ROW(list, keys, key)                                                                              \
    __extension__({                                                                                          \
        size_t row_ = mt_key_number(&(keys), &(key), sizeof(key));                                           \
        row_ < (list).count ? &(list).items[row_] : MT_APPEND(list);                                         \
    })

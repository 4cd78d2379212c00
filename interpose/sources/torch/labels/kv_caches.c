#include "interpose/sources/torch/labels/kv_caches.h"

#include "interpose/sources/torch/labels/tensors.h"

#include <string.h>

/* Words are parted by underscores. */
static bool has_word_among(const char *name, const char *const *words) {
    for (size_t length; *name; name += length + (name[length] == '_')) {
        length = strcspn(name, "_");
        for (const char *const *word = words; *word; word++)
            if (strlen(*word) == length && strncmp(name, *word, length) == 0)
                return true;
    }
    return false;
}

static bool names_kv_cache(PyObject *key) {
    static const char *const keeping[] = {"cache", "caches", "cached", "past", NULL};
    static const char *const contents[] = {"k", "v", "kv", "key", "keys", "value", "values", NULL};
    const char *name = mt_text_in(key);
    return name && (strstr(name, "cache") || strstr(name, "past")) && has_word_among(name, keeping) &&
           has_word_among(name, contents);
}

/* A table of positions may be called "cache" too, but has no dimensions for the batch and the heads. */
static bool is_cache_of_heads(PyObject *key, PyObject *value) {
    enum { FEWEST_DIMENSIONS = 4 };
    mt_parts parts = {0};
    if (mt_is_text(key, "cache"))
        mt_add_parts(value, &parts);
    bool has_heads = parts.dense.count > 0 && parts.dense.items[0].dimensions >= FEWEST_DIMENSIONS;
    mt_free_parts(&parts);
    return has_heads;
}

static void search_table(PyObject *table, mt_objects *caches) {
    for (mt_items each = {.container = table}; mt_is_dict(table) && mt_next_item(&each);) {
        bool may_hold = mt_is_container(each.value) ? mt_next_item(&(mt_items){.container = each.value})
                                                    : mt_is_tensor(each.value);
        if (may_hold && (names_kv_cache(each.key) || is_cache_of_heads(each.key, each.value)))
            MT_PUSH(*caches, each.value);
    }
}

void mt_list_kv_caches(PyObject *module, mt_objects *caches) {
    search_table(mt_attributes(module), caches);
    search_table(mt_attribute(module, MT_KEY("_buffers")), caches);
}

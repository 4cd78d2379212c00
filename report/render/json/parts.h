/* What the renderers that write JSON share. */
#pragma once

#include "report/model/model.h"
#include "report/render/terminal.h"

#include <jansson.h>

/* JSON must be UTF-8, and a path need not be. */
static inline json_t *mt_json_text(const char *value) {
    return value ? json_string(mt_valid_utf8(value)) : json_null();
}

static inline json_t *mt_json_number(int64_t value) {
    return value == MT_UNKNOWN ? json_null() : json_integer(value);
}

static inline json_t *mt_json_shape(const mt_tensor_kind *kind) {
    json_t *shape = kind->dimensions == MT_UNKNOWN ? json_null() : json_array();
    for (int i = 0; i < kind->dimensions; i++)
        json_array_append_new(shape, json_integer((json_int_t)kind->size[i]));
    return shape;
}

/* An array, with one element made from each item of a list. */
#define MT_ARRAY_OF(list, item_json)                                                                         \
    __extension__({                                                                                          \
        json_t *array_ = json_array();                                                                       \
        for (size_t i_ = 0; i_ < (list).count; i_++)                                                         \
            json_array_append_new(array_, item_json(&(list).items[i_]));                                     \
        array_;                                                                                              \
    })

/* Sets a member of the JSON object that is in the variable `object`. */
#define MT_SET(key, value) json_object_set_new(object, key, value)

/* For people to read: with control characters escaped. */
static inline json_t *mt_json_shown(const char *value) {
    return value ? json_string(mt_printable(value)) : json_null();
}

/* The index of an interned name in the array `names`, to which it is added if it is new. */
static inline size_t mt_json_index_of(const char *name, json_t *names, mt_keys *index) {
    size_t number = mt_key_number(index, &name, sizeof name);
    if (number == json_array_size(names))
        json_array_append_new(names, mt_json_shown(name));
    return number;
}

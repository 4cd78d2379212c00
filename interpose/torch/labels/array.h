/* A growing array for code inside the job, where running out of memory must not be fatal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Start it zeroed; end it with MT_FREE. */
#define MT_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                \
        size_t count, bytes;                                                                                 \
    }

/* Appends a value, and is false if memory ran out. Earlier pointers into the array are then stale. */
#define MT_PUSH(array, ...)                                                                                  \
    __extension__({                                                                                          \
        void *items_ = (array).items;                                                                        \
        if (((array).count + 1) * sizeof *(array).items > (array).bytes)                                     \
            items_ = mt_grow_array(items_, &(array).bytes);                                                  \
        if (items_) {                                                                                        \
            (array).items = items_;                                                                          \
            (array).items[(array).count++] = (__VA_ARGS__);                                                  \
        }                                                                                                    \
        items_ != NULL;                                                                                      \
    })

#define MT_FREE(array) mt_free_array((array).items, (array).bytes)

void *mt_grow_array(void *items, size_t *bytes);
void mt_free_array(void *items, size_t bytes);

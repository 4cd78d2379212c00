/* A growing array for code inside the job, where running out of memory must not be fatal. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

/* Start it zeroed; free its items. */
#define MT_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                \
        size_t count;                                                                                        \
    }

/* Appends a value, and is false if memory ran out. Earlier pointers into the array are then stale. */
#define MT_PUSH(array, ...)                                                                                  \
    __extension__({                                                                                          \
        void *grown_ = mt_room_for_one_more((array).items, (array).count, sizeof *(array).items);            \
        if (grown_) {                                                                                        \
            (array).items = grown_;                                                                          \
            (array).items[(array).count++] = (__VA_ARGS__);                                                  \
        }                                                                                                    \
        grown_ != NULL;                                                                                      \
    })

/* The capacity is not stored: it is the count, rounded up to a power of two. */
static inline void *mt_room_for_one_more(void *items, size_t count, size_t size) {
    enum { LEAST = 16 };
    bool is_full = count >= LEAST ? (count & (count - 1)) == 0 : items == NULL;
    return is_full ? realloc(items, (count ? 2 * count : LEAST) * size) : items;
}

/* The one growing array. */
#pragma once

#include "base/memory.h"

/* Start it zeroed; free its items. The capacity is the count's next power of two, so it is not stored. */
#define MT_LIST(type)                                                                                        \
    struct {                                                                                                 \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                \
        size_t count;                                                                                        \
    }

/* A new zeroed item at the end, or NULL if memory ran out. Earlier pointers into the list are then stale. */
#define MT_TRY_APPEND(list)                                                                                  \
    __extension__({                                                                                          \
        __typeof__((list).items) grown_ = mt_grow((list).items, (list).count, sizeof *(list).items);         \
        grown_ ? &((list).items = grown_)[(list).count++] : NULL;                                            \
    })

/* The same for the command, which ends if memory runs out. Code inside the job must not use it. */
#define MT_APPEND(list)                                                                                      \
    ((list).items = mt_checked(mt_grow((list).items, (list).count, sizeof *(list).items)),                   \
     &(list).items[(list).count++])

#define MT_EACH(item, list)                                                                                  \
    for (__typeof__ (&*(list).items)(item) = (list).items; (item) < (list).items + (list).count; (item)++)

/* A pointer to a list of at most that many of the first items, which it shares with the whole list. */
#define MT_FIRST(list, most) (&(__typeof__(list)){(list).items, mt_smaller((list).count, most)})

/* Stable, so that equal items keep their order and output repeats. */
#define MT_SORT(list, compare) mt_sort((list).items, (list).count, sizeof *(list).items, compare)

/* For a list in rising order of a field: how many items have that field below the value. */
#define MT_COUNT_BELOW(list, field, value)                                                                   \
    mt_count_below((list).items, (list).count, sizeof *(list).items,                                         \
                   offsetof(__typeof__(*(list).items), field), value)

void *mt_grow(void *items, size_t count, size_t size);
void mt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* The field at that offset is a uint64_t. */
size_t mt_count_below(const void *items, size_t count, size_t size, size_t offset, uint64_t value);

static inline int mt_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static inline uint64_t mt_smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t mt_larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* A difference that stops at 0. */
static inline uint64_t mt_less(uint64_t whole, uint64_t part) {
    return whole > part ? whole - part : 0;
}

static inline uint64_t mt_magnitude(int64_t value) {
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

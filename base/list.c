#include "base/list.h"

void *mt_grow(void *items, size_t count, size_t size) {
    if ((count & (count - 1)) == 0 && !(items = reallocarray(items, count ? 2 * count : 1, size)))
        return NULL;
    memset((char *)items + count * size, 0, size);
    return items;
}

typedef struct {
    int (*compare)(const void *, const void *);
} ordering;

static int by_value_then_place(const void *a, const void *b, void *order) {
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    int result = ((const ordering *)order)->compare(first, second);
    return result ? result : (first > second) - (first < second);
}

void mt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count < 2)
        return;
    char *copy = memcpy(mt_allocate(count, size), items, count * size);
    const char **places = mt_allocate(count, sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[i] = copy + i * size;
    qsort_r(places, count, sizeof *places, by_value_then_place, &(ordering){compare});
    for (size_t i = 0; i < count; i++)
        memcpy((char *)items + i * size, places[i], size);
    free(places);
    free(copy);
}

size_t mt_count_below(const void *items, size_t count, size_t size, size_t offset, uint64_t value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size + offset) < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

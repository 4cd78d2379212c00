#include "base/list.h"

void *mt_grow(void *items, size_t count, size_t size) {
    if ((count & (count - 1)) == 0 && !(items = reallocarray(items, count ? 2 * count : 1, size)))
        return NULL;
    memset((char *)items + count * size, 0, size);
    return items;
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

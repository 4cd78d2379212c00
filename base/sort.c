/* Not in list.c, which the job links: a sort ends the process if memory runs out. */
#include "base/list.h"

typedef struct {
    int (*compare)(const void *, const void *);
} ordering;

static int by_value_then_address(const void *a, const void *b, void *order) {
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    int result = ((const ordering *)order)->compare(first, second);
    return result ? result : (first > second) - (first < second);
}

void mt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count < 2)
        return;
    char *copy = memcpy(mt_allocate(count, size), items, count * size);
    const char **pointers = mt_allocate(count, sizeof *pointers);
    for (size_t i = 0; i < count; i++)
        pointers[i] = copy + i * size;
    qsort_r(pointers, count, sizeof *pointers, by_value_then_address, &(ordering){compare});
    for (size_t i = 0; i < count; i++)
        memcpy((char *)items + i * size, pointers[i], size);
    free(pointers);
    free(copy);
}

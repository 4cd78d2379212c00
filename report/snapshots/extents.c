#include "report/snapshots/extents.h"

#include "base/memory.h"

#include <search.h>

static int by_place(const void *a, const void *b) {
    const mt_extent *first = a, *second = b;
    return (first->start >= second->end) - (first->end <= second->start);
}

bool mt_add_extent(mt_extent_set *set, mt_extent extent) {
    if (extent.start >= extent.end)
        return false;
    mt_extent *copy = mt_allocate(1, sizeof *copy);
    *copy = extent;
    bool is_added = *(mt_extent **)mt_checked(tsearch(copy, &set->tree, by_place)) == copy;
    if (!is_added)
        free(copy);
    set->count += is_added;
    return is_added;
}

mt_extent *mt_first_extent(const mt_extent_set *set, uint64_t start, uint64_t end) {
    mt_extent wanted = {.start = start, .end = end}, *first = NULL;
    for (void *node; wanted.start < wanted.end && (node = tfind(&wanted, &set->tree, by_place));) {
        first = *(mt_extent **)node;
        wanted.end = first->start;
    }
    return first;
}

void mt_remove_extent(mt_extent_set *set, mt_extent *extent) {
    tdelete(extent, &set->tree, by_place);
    free(extent);
    set->count--;
}

void mt_extent_set_free(mt_extent_set *set) {
    tdestroy(set->tree, free);
}

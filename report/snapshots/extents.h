/* A set of address ranges that do not overlap: an allocator's segments, or its large blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end;
    uint32_t stack, owner; /* these and the rest only of a segment */
    bool is_expandable;
} mt_extent;

/* Start it zeroed. */
typedef struct {
    void *tree;
    uint64_t count;
} mt_extent_set;

/* False if it is empty, or overlaps another. */
bool mt_add_extent(mt_extent_set *set, mt_extent extent);

/* The lowest that overlaps a range, or NULL. */
mt_extent *mt_first_extent(const mt_extent_set *set, uint64_t start, uint64_t end);

void mt_remove_extent(mt_extent_set *set, mt_extent *extent);
void mt_extent_set_free(mt_extent_set *set);

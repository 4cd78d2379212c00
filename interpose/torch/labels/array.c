#include "interpose/torch/labels/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The first holds any one item. A large array is mapped, since malloc would keep its memory once it is freed.
 */
enum { SMALLEST = 1 << 10, LARGEST_FROM_MALLOC = 64 << 10 };

void *mt_grow_array(void *items, size_t *bytes) {
    size_t larger = *bytes ? 2 * *bytes : SMALLEST;
    void *grown;
    if (larger <= LARGEST_FROM_MALLOC) {
        grown = realloc(items, larger);
    } else if (*bytes > LARGEST_FROM_MALLOC) {
        grown = mremap(items, *bytes, larger, MREMAP_MAYMOVE);
    } else if ((grown = mmap(NULL, larger, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) !=
               MAP_FAILED) {
        memcpy(grown, items, *bytes);
        free(items);
    }
    if (!grown || grown == MAP_FAILED)
        return NULL;
    *bytes = larger;
    return grown;
}

void mt_free_array(void *items, size_t bytes) {
    if (bytes > LARGEST_FROM_MALLOC)
        munmap(items, bytes);
    else
        free(items);
}

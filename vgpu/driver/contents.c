#include "vgpu/driver/contents.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint64_t start, size;
    unsigned char *bytes;
} extent;

/* Loading a model makes thousands of small copies with no kernel between them: keep only the latest. */
enum { MOST_EXTENTS = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static extent extents[MOST_EXTENTS]; /* a ring; newer ones cover older ones */
static size_t oldest;
static _Atomic size_t count;

static extent *nth(size_t age_rank) {
    return &extents[(oldest + age_rank) % MOST_EXTENTS];
}

static void drop_oldest(void) {
    free(nth(0)->bytes);
    oldest++;
    count--;
}

/* How many bytes an extent shares with a range, and the address of the first. */
static uint64_t overlap(const extent *known, uint64_t address, size_t size, uint64_t *from) {
    uint64_t known_end = known->start + known->size;
    uint64_t to = known_end < address + size ? known_end : address + size;
    *from = known->start > address ? known->start : address;
    return to > *from ? to - *from : 0;
}

static void write_zeros(uint64_t address, size_t size) {
    for (size_t i = 0; i < count; i++) {
        uint64_t from, shared = overlap(nth(i), address, size, &from);
        if (shared)
            memset(nth(i)->bytes + (from - nth(i)->start), 0, shared);
    }
}

void vgpu_write_contents(uint64_t address, const void *bytes, size_t size) {
    unsigned char *copy = bytes && size && size <= VGPU_LARGEST_REAL_COPY ? malloc(size) : NULL;
    pthread_mutex_lock(&lock);
    if (copy) {
        if (count == MOST_EXTENTS)
            drop_oldest();
        *nth(count++) = (extent){address, size, memcpy(copy, bytes, size)};
    } else {
        write_zeros(address, size);
    }
    pthread_mutex_unlock(&lock);
}

void vgpu_read_contents(uint64_t address, void *bytes, size_t size) {
    memset(bytes, 0, size);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        uint64_t from, shared = overlap(nth(i), address, size, &from);
        if (shared)
            memcpy((unsigned char *)bytes + (from - address), nth(i)->bytes + (from - nth(i)->start), shared);
    }
    pthread_mutex_unlock(&lock);
}

void vgpu_forget_contents(void) {
    if (count == 0)
        return;
    pthread_mutex_lock(&lock);
    while (count > 0)
        drop_oldest();
    pthread_mutex_unlock(&lock);
}

#include "vgpu/driver/address_space.h"

#include "base/list.h"
#include "vgpu/driver/driver.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t space_start, space_end;
static MT_LIST(vgpu_region) regions; /* sorted by start */

static void reserve_space(void) {
    /* A limit on address space may refuse the first sizes. */
    for (uint64_t size = UINT64_C(1) << 44; size >= UINT64_C(1) << 28; size /= 2) {
        void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start != MAP_FAILED) {
            space_start = vgpu_round_up((uintptr_t)start, VGPU_PAGE_SIZE);
            space_end = space_start + size - VGPU_PAGE_SIZE;
            return;
        }
    }
}

static size_t first_ending_after(uint64_t address) {
    size_t low = 0, high = regions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions.items[middle].start + regions.items[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool insert(const vgpu_region *region) {
    size_t at = first_ending_after(region->start);
    if (at < regions.count && regions.items[at].start < region->start + region->size)
        return false;
    if (!MT_TRY_APPEND(regions))
        return false;
    memmove(regions.items + at + 1, regions.items + at, (regions.count - 1 - at) * sizeof *regions.items);
    regions.items[at] = *region;
    return true;
}

/* The highest free range that fits: Linux, and so the real driver, hands out addresses downwards. */
static uint64_t find_free_range(uint64_t size, uint64_t alignment) {
    uint64_t top = space_end;
    for (size_t above = first_ending_after(top);; above--) {
        bool is_lowest = above == 0 || regions.items[above - 1].start < space_start;
        uint64_t bottom =
            is_lowest ? space_start : regions.items[above - 1].start + regions.items[above - 1].size;
        if (size <= top - bottom && (top - size) / alignment * alignment >= bottom)
            return (top - size) / alignment * alignment;
        if (is_lowest)
            return 0;
        top = regions.items[above - 1].start;
    }
}

bool vgpu_place_region(vgpu_region *region, uint64_t alignment) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reserve_space);
    pthread_mutex_lock(&lock);
    region->start = find_free_range(region->size, alignment);
    bool placed = region->start && insert(region);
    pthread_mutex_unlock(&lock);
    return placed;
}

bool vgpu_add_region(const vgpu_region *region) {
    pthread_mutex_lock(&lock);
    bool added = insert(region);
    pthread_mutex_unlock(&lock);
    return added;
}

static void take_out(size_t at, vgpu_region *removed) {
    *removed = regions.items[at];
    memmove(regions.items + at, regions.items + at + 1, (--regions.count - at) * sizeof *regions.items);
}

bool vgpu_remove_any_region_of(const void *owner, vgpu_region *removed) {
    pthread_mutex_lock(&lock);
    size_t at = regions.count;
    while (at > 0 && regions.items[at - 1].owner != owner)
        at--;
    if (at > 0)
        take_out(at - 1, removed);
    pthread_mutex_unlock(&lock);
    return at > 0;
}

bool vgpu_remove_region(uint64_t start, vgpu_region_kind kind, vgpu_region *removed) {
    pthread_mutex_lock(&lock);
    size_t at = first_ending_after(start);
    bool found = at < regions.count && regions.items[at].start == start && regions.items[at].kind == kind;
    if (found)
        take_out(at, removed);
    pthread_mutex_unlock(&lock);
    return found;
}

bool vgpu_find_region(uint64_t address, vgpu_region *found) {
    pthread_mutex_lock(&lock);
    size_t at = first_ending_after(address);
    bool inside = at < regions.count && regions.items[at].start <= address;
    if (inside)
        *found = regions.items[at];
    pthread_mutex_unlock(&lock);
    return inside;
}

bool vgpu_is_device_address(uint64_t address) {
    return address >= space_start && address < space_end;
}

/* Which addresses the driver has handed out. Device addresses come from one inaccessible reservation
 * and depend only on the order of calls, since PyTorch's allocator breaks ties by address. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    VGPU_DEVICE_MEMORY,
    VGPU_ARRAY,
    VGPU_POOL_MEMORY,
    VGPU_IMPORTED_MEMORY,
    VGPU_RESERVATION,
    VGPU_MANAGED_MEMORY,
    VGPU_PINNED_MEMORY,
    VGPU_REGISTERED_MEMORY
} vgpu_region_kind;

typedef struct {
    uint64_t start, size;
    vgpu_region_kind kind;
    int device;
    void *owner; /* the context whose end frees it, or its pool */
} vgpu_region;

/* Finds room for a region in device space and sets its start. */
bool vgpu_place_region(vgpu_region *region, uint64_t alignment);

/* Notes a region of host memory; false if it overlaps another. */
bool vgpu_add_region(const vgpu_region *region);

bool vgpu_remove_region(uint64_t start, vgpu_region_kind kind, vgpu_region *removed);
bool vgpu_remove_any_region_of(const void *owner, vgpu_region *removed);
bool vgpu_find_region(uint64_t address, vgpu_region *found);
bool vgpu_is_device_address(uint64_t address);

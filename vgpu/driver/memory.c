/* Device, managed and pinned allocations. */
#include "vgpu/driver/memory.h"

#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/contents.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

CUresult vgpu_adopt_region(vgpu_region *region) {
    VGPU_TRY(cuCtxGetDevice(&region->device));
    return cuCtxGetCurrent((CUcontext *)&region->owner);
}

CUresult vgpu_allocate(vgpu_region_kind kind, uint64_t size, CUdeviceptr *address) {
    vgpu_region region = {.kind = kind};
    VGPU_TRY(vgpu_adopt_region(&region));
    if (!address || size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (size > vgpu_get_machine()->limit)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t unit = size > VGPU_PAGE_SIZE / 2 ? VGPU_PAGE_SIZE : VGPU_SMALL_ALIGNMENT;
    region.size = vgpu_round_up(size, unit);
    if (!vgpu_charge(region.device, region.size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!vgpu_place_region(&region, unit)) {
        vgpu_refund(region.device, region.size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    vgpu_write_contents(region.start, NULL, region.size);
    *address = region.start;
    return CUDA_SUCCESS;
}

static void give_back(const vgpu_region *region) {
    if (region->kind == VGPU_DEVICE_MEMORY || region->kind == VGPU_ARRAY)
        vgpu_refund(region->device, region->size);
    else if (region->kind == VGPU_MANAGED_MEMORY || region->kind == VGPU_PINNED_MEMORY)
        munmap((void *)region->start, region->size);
}

CUresult vgpu_free(vgpu_region_kind kind, CUdeviceptr address) {
    vgpu_region region;
    if (!vgpu_remove_region(address, kind, &region))
        return CUDA_ERROR_INVALID_VALUE;
    give_back(&region);
    return CUDA_SUCCESS;
}

void vgpu_free_all_of(CUcontext context) {
    for (vgpu_region region; vgpu_remove_any_region_of(context, &region);)
        give_back(&region);
}

static CUresult add_host_region(vgpu_region_kind kind, void *start, size_t size) {
    vgpu_region region = {.start = (uintptr_t)start, .size = size, .kind = kind};
    if (!start || size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    VGPU_TRY(vgpu_adopt_region(&region));
    return vgpu_add_region(&region) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

/* Real pinned memory is shared and resident at once, but a dry run must not fill this machine's RAM. */
static int pinning_flags(size_t size) {
    static _Atomic size_t populated;
    bool has_room = (populated += size) / (size_t)getpagesize() < (size_t)sysconf(_SC_PHYS_PAGES) / 4;
    return MAP_SHARED | (has_room && !getenv(VGPU_LAZY_PINNING_VARIABLE) ? MAP_POPULATE : MAP_NORESERVE);
}

/* Managed memory stays on the host too, since no kernel ever touches it. */
static CUresult allocate_on_host(vgpu_region_kind kind, size_t size, void **address) {
    if (!address)
        return CUDA_ERROR_INVALID_VALUE;
    *address = NULL;
    if (size == 0)
        return kind == VGPU_PINNED_MEMORY ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    int flags =
        MAP_ANONYMOUS | (kind == VGPU_MANAGED_MEMORY ? MAP_PRIVATE | MAP_NORESERVE : pinning_flags(size));
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = add_host_region(kind, start, size);
    if (result == CUDA_SUCCESS)
        *address = start;
    else
        munmap(start, size);
    return result;
}

static CUresult allocate_rows(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                              unsigned element) {
    if (!pitch || (element != 4 && element != 8 && element != 16))
        return CUDA_ERROR_INVALID_VALUE;
    size_t size;
    *pitch = vgpu_round_up(width, VGPU_SMALL_ALIGNMENT);
    return vgpu_allocate(VGPU_DEVICE_MEMORY, __builtin_mul_overflow(*pitch, height, &size) ? SIZE_MAX : size,
                         address);
}

static CUresult free_any(CUdeviceptr address) {
    if (vgpu_free(VGPU_DEVICE_MEMORY, address) == CUDA_SUCCESS ||
        vgpu_free(VGPU_MANAGED_MEMORY, address) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return vgpu_free_to_pool(address);
}

static CUresult unregister(void *address) {
    bool was_known = vgpu_free(VGPU_REGISTERED_MEMORY, (uintptr_t)address) == CUDA_SUCCESS;
    return was_known ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

VGPU_TRACED(cuMemAlloc_v2, (CUdeviceptr * address, size_t size),
            vgpu_allocate(VGPU_DEVICE_MEMORY, size, address), address, size)
VGPU_TRACED(cuMemAllocPitch_v2,
            (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
            allocate_rows(address, pitch, width, height, element), address, pitch, width, height, element)
VGPU_TRACED(cuMemAllocManaged, (CUdeviceptr * address, size_t size, unsigned flags),
            allocate_on_host(VGPU_MANAGED_MEMORY, size, (void **)address), address, size, flags)
VGPU_TRACED(cuMemFree_v2, (CUdeviceptr address), free_any(address), address)
VGPU_TRACED(cuMemHostAlloc, (void **address, size_t size, unsigned flags),
            allocate_on_host(VGPU_PINNED_MEMORY, size, address), address, size, flags)
VGPU_TRACED(cuMemAllocHost_v2, (void **address, size_t size),
            allocate_on_host(VGPU_PINNED_MEMORY, size, address), address, size)
VGPU_TRACED(cuMemFreeHost, (void *address), vgpu_free(VGPU_PINNED_MEMORY, (uintptr_t)address), address)
VGPU_TRACED(cuMemHostRegister_v2, (void *address, size_t size, unsigned flags),
            add_host_region(VGPU_REGISTERED_MEMORY, address, size), address, size, flags)
VGPU_TRACED(cuMemHostUnregister, (void *address), unregister(address), address)

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    CUdevice device;
    VGPU_TRY(cuCtxGetDevice(&device));
    const vgpu_machine *machine = vgpu_get_machine();
    if (available)
        *available = vgpu_card_free(machine->card_of_device[device]);
    if (total)
        *total = machine->capacity;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr) {
    vgpu_region region;
    if (!vgpu_find_region(dptr, &region))
        return CUDA_ERROR_NOT_FOUND;
    if (pbase)
        *pbase = region.start;
    if (psize)
        *psize = region.size;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
    vgpu_region region;
    if (!vgpu_find_region(ptr, &region))
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = vgpu_is_device_address(ptr) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)data = region.kind == VGPU_MANAGED_MEMORY;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = region.device;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)data = ptr;
        return CUDA_SUCCESS;
    default:
        return vgpu_refuse_driver_call("cuPointerGetAttribute, for this attribute");
    }
}

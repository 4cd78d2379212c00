/* Reserved ranges, and the physical allocations that are mapped into them. */
#include "base/list.h"
#include "vgpu/driver/address_space.h"
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/contents.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

/* The device of memory that is on the host, or another process's. */
enum { NOT_CHARGED = -1 };

/* Physical memory lasts until its handles and its mappings are all gone. */
typedef struct {
    int device;
    uint64_t size;
    int handles, mappings;
} physical;

typedef struct {
    uint64_t start, size;
    physical *memory;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MT_LIST(mapping) mappings;

static void free_if_unused(physical *memory) {
    if (memory->handles > 0 || memory->mappings > 0)
        return;
    if (memory->device != NOT_CHARGED)
        vgpu_refund(memory->device, memory->size);
    free(memory);
}

static CUresult new_physical(CUmemGenericAllocationHandle *handle, int device, uint64_t size) {
    physical *memory = malloc(sizeof *memory);
    if (!memory || (device != NOT_CHARGED && !vgpu_charge(device, size))) {
        free(memory);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *memory = (physical){device, size, .handles = 1};
    *handle = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

static CUresult create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties, unsigned long long flags) {
    if (!handle || !properties || size == 0 || size % VGPU_PAGE_SIZE != 0 || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return new_physical(handle, NOT_CHARGED, size);
    VGPU_TRY(vgpu_check_device(properties->location.id));
    return new_physical(handle, properties->location.id, size);
}

static CUresult release(physical *memory) {
    if (!memory)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    memory->handles--;
    free_if_unused(memory);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static mapping *overlapping(uint64_t start, uint64_t size) {
    for (size_t i = mappings.count; i-- > 0;)
        if (mappings.items[i].start < start + size &&
            start < mappings.items[i].start + mappings.items[i].size)
            return &mappings.items[i];
    return NULL;
}

static CUresult retain(CUmemGenericAllocationHandle *handle, uint64_t address) {
    pthread_mutex_lock(&lock);
    const mapping *found = handle ? overlapping(address, 1) : NULL;
    if (found) {
        found->memory->handles++;
        *handle = (uintptr_t)found->memory;
    }
    pthread_mutex_unlock(&lock);
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult map(CUdeviceptr start, size_t size, size_t offset, physical *memory,
                    unsigned long long flags) {
    vgpu_region region;
    if (!memory || offset != 0 || flags != 0 || size > memory->size || !vgpu_find_region(start, &region) ||
        region.kind != VGPU_RESERVATION || start + size > region.start + region.size)
        return CUDA_ERROR_INVALID_VALUE;
    if (size < memory->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    pthread_mutex_lock(&lock);
    mapping *added = overlapping(start, size) ? NULL : MT_TRY_APPEND(mappings);
    if (added) {
        *added = (mapping){start, size, memory};
        memory->mappings++;
    }
    pthread_mutex_unlock(&lock);
    if (!added)
        return CUDA_ERROR_INVALID_VALUE;
    vgpu_write_contents(start, NULL, size);
    return CUDA_SUCCESS;
}

static bool splits_mapping(uint64_t edge) {
    const mapping *found = overlapping(edge, 1);
    return found && found->start != edge;
}

/* The range may have unmapped parts, but must not split a mapping. */
static CUresult unmap(CUdeviceptr start, size_t size) {
    pthread_mutex_lock(&lock);
    CUresult result =
        splits_mapping(start) || splits_mapping(start + size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    for (size_t i = mappings.count; result == CUDA_SUCCESS && i-- > 0;) {
        mapping *found = &mappings.items[i];
        if (found->start >= start && found->start + found->size <= start + size) {
            found->memory->mappings--;
            free_if_unused(found->memory);
            *found = mappings.items[--mappings.count];
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

/* A shareable handle is a file that holds the size. */
CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType, unsigned long long flags) {
    if (handleType != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return vgpu_refuse_driver_call("cuMemExportToShareableHandle, for this type of handle");
    if (!handle || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    int file = memfd_create("memtrace-vgpu", MFD_CLOEXEC);
    if (write(file, &((const physical *)handle)->size, sizeof(uint64_t)) != sizeof(uint64_t))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *(int *)shareableHandle = file;
    return CUDA_SUCCESS;
}

static CUresult import(CUmemGenericAllocationHandle *handle, int file, CUmemAllocationHandleType type) {
    uint64_t size;
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || pread(file, &size, sizeof size, 0) != sizeof size)
        return CUDA_ERROR_INVALID_VALUE;
    return new_physical(handle, NOT_CHARGED, size);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option) {
    (void)prop, (void)option;
    *granularity = VGPU_PAGE_SIZE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
    (void)addr; /* The address is only a hint. */
    if (size == 0 || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    vgpu_region region = {.size = size, .kind = VGPU_RESERVATION};
    cuCtxGetDevice(&region.device);
    if (!vgpu_place_region(&region, alignment > VGPU_PAGE_SIZE ? alignment : VGPU_PAGE_SIZE))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *ptr = region.start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
    (void)size;
    vgpu_region region;
    return vgpu_remove_region(ptr, VGPU_RESERVATION, &region) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags) {
    VGPU_TRACED(cuMemCreate, create(handle, size, prop, flags), handle, size, prop, flags);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType) {
    VGPU_TRACED(cuMemImportFromShareableHandle, import(handle, (int)(intptr_t)osHandle, shHandleType), handle,
                osHandle, shHandleType);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr) {
    VGPU_TRACED(cuMemRetainAllocationHandle, retain(handle, (uintptr_t)addr), handle, addr);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    VGPU_TRACED(cuMemRelease, release((physical *)handle), handle);
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    VGPU_TRACED(cuMemMap, map(ptr, size, offset, (physical *)handle, flags), ptr, size, offset, handle,
                flags);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
    VGPU_TRACED(cuMemUnmap, unmap(ptr, size), ptr, size);
}

VGPU_ACCEPTED(cuMemSetAccess)

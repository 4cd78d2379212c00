/* Memory imported from another process: an address here, and no charge. Contents are not shared. */
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/memory.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    uint64_t pid, start, size;
} exported;

typedef struct import {
    exported source;
    CUdeviceptr address;
    int references;
    struct import *next;
} import;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static import *imports;

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr) {
    vgpu_region region;
    if (!pHandle || !vgpu_find_region(dptr, &region) || region.kind != VGPU_DEVICE_MEMORY)
        return CUDA_ERROR_INVALID_VALUE;
    *pHandle = (CUipcMemHandle){{0}};
    memcpy(pHandle, &(exported){(uint64_t)getpid(), region.start, region.size}, sizeof(exported));
    return CUDA_SUCCESS;
}

/* The end of its context closes an import without a call. */
static bool is_open(const import *known) {
    vgpu_region region;
    return vgpu_find_region(known->address, &region) && region.kind == VGPU_IMPORTED_MEMORY;
}

static import *find_or_add(const exported *source, vgpu_region *region) {
    for (import *known = imports; known; known = known->next)
        if (memcmp(&known->source, source, sizeof *source) == 0 && is_open(known))
            return known;
    import *added = malloc(sizeof *added);
    if (!added || !vgpu_place_region(region, VGPU_PAGE_SIZE)) {
        free(added);
        return NULL;
    }
    *added = (import){*source, region->start, 0, imports};
    return imports = added;
}

static CUresult open_import(CUdeviceptr *address, const CUipcMemHandle *handle) {
    exported source;
    memcpy(&source, handle, sizeof source);
    vgpu_region region = {.size = source.size, .kind = VGPU_IMPORTED_MEMORY};
    VGPU_TRY(vgpu_adopt_region(&region));
    if (!address || source.size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (source.pid == (uint64_t)getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&lock);
    import *opened = find_or_add(&source, &region);
    if (opened) {
        opened->references++;
        *address = opened->address;
    }
    pthread_mutex_unlock(&lock);
    return opened ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult close_import(CUdeviceptr address) {
    pthread_mutex_lock(&lock);
    import **link = &imports;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    import *found = *link;
    CUresult result = found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (found && --found->references == 0) {
        result = vgpu_free(VGPU_IMPORTED_MEMORY, address);
        *link = found->next;
        free(found);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

VGPU_TRACED(cuIpcOpenMemHandle_v2, (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags),
            open_import(address, &handle), address, handle, flags)
VGPU_TRACED(cuIpcCloseMemHandle, (CUdeviceptr address), close_import(address), address)

/* Stream-ordered allocation. How much a real pool reserves is private to the driver; one here grows in
 * steps of 32 MiB and never fragments, which is a lower bound. */
#include "base/list.h"
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/contents.h"
#include "vgpu/driver/memory.h"
#include "vgpu/driver/streams.h"

#include <pthread.h>

enum { GROWTH_STEP = 32 << 20 };

struct CUmemPoolHandle_st {
    CUdevice device;
    bool is_default, is_destroyed;
    uint64_t used, used_high, reserved, reserved_high, threshold;
    CUmemoryPool next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUmemoryPool pools; /* never freed, since allocations may outlive their pool */
static CUmemoryPool defaults[VGPU_MAX_DEVICES], current[VGPU_MAX_DEVICES];

static CUmemoryPool new_pool(CUdevice device, bool is_default) {
    CUmemoryPool pool = malloc(sizeof *pool);
    if (pool) {
        *pool = (struct CUmemPoolHandle_st){.device = device, .is_default = is_default, .next = pools};
        pools = pool;
    }
    return pool;
}

static CUresult pool_of(CUdevice device, bool wants_default, CUmemoryPool *pool) {
    VGPU_TRY(vgpu_check_device(device));
    pthread_mutex_lock(&lock);
    if (!defaults[device])
        defaults[device] = new_pool(device, true);
    *pool = wants_default || !current[device] || current[device]->is_destroyed ? defaults[device]
                                                                               : current[device];
    pthread_mutex_unlock(&lock);
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void trim(CUmemoryPool pool, uint64_t keep) {
    if (keep >= pool->reserved)
        return;
    uint64_t kept = vgpu_round_up(mt_larger(keep, pool->used), GROWTH_STEP);
    vgpu_refund(pool->device, pool->reserved - kept);
    pool->reserved = kept;
}

static bool take(CUmemoryPool pool, uint64_t size) {
    uint64_t needed = vgpu_round_up(pool->used + size, GROWTH_STEP);
    if (needed > pool->reserved) {
        if (!vgpu_charge(pool->device, needed - pool->reserved))
            return false;
        pool->reserved = needed;
    }
    pool->used += size;
    pool->used_high = mt_larger(pool->used, pool->used_high);
    pool->reserved_high = mt_larger(pool->reserved, pool->reserved_high);
    return true;
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool) {
    if (!address || !pool)
        return CUDA_ERROR_INVALID_VALUE;
    *address = 0;
    if (size == 0)
        return CUDA_SUCCESS;
    vgpu_region region = {.size = size, .kind = VGPU_POOL_MEMORY, .device = pool->device, .owner = pool};
    if (size > vgpu_get_machine()->limit || !vgpu_place_region(&region, VGPU_SMALL_ALIGNMENT))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    bool fits = take(pool, size);
    pthread_mutex_unlock(&lock);
    if (!fits) {
        vgpu_remove_region(region.start, region.kind, &region);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    vgpu_write_contents(region.start, NULL, size);
    *address = region.start;
    return CUDA_SUCCESS;
}

static CUresult allocate_from_current(CUdeviceptr *address, size_t size) {
    CUdevice device;
    CUmemoryPool pool;
    VGPU_TRY(cuCtxGetDevice(&device));
    VGPU_TRY(pool_of(device, false, &pool));
    return allocate(address, size, pool);
}

CUresult vgpu_free_to_pool(CUdeviceptr address) {
    vgpu_region region;
    if (!vgpu_remove_region(address, VGPU_POOL_MEMORY, &region))
        return CUDA_ERROR_INVALID_VALUE;
    CUmemoryPool pool = region.owner;
    pthread_mutex_lock(&lock);
    pool->used -= region.size;
    if (pool->is_destroyed)
        trim(pool, 0);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult free_in_stream(CUdeviceptr address) {
    return vgpu_free_to_pool(address) == CUDA_SUCCESS ? CUDA_SUCCESS : vgpu_free(VGPU_DEVICE_MEMORY, address);
}

CUresult vgpu_settle_pools(void) {
    pthread_mutex_lock(&lock);
    for (CUmemoryPool pool = pools; pool; pool = pool->next)
        trim(pool, pool->threshold);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult create(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    if (!pool || !properties)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return vgpu_refuse_driver_call("cuMemPoolCreate, for host memory");
    VGPU_TRY(vgpu_check_device(properties->location.id));
    pthread_mutex_lock(&lock);
    *pool = new_pool(properties->location.id, false);
    pthread_mutex_unlock(&lock);
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult destroy(CUmemoryPool pool) {
    if (!pool || pool->is_default)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    pool->is_destroyed = true;
    trim(pool, 0);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* Each of these calls has a per-thread twin, which raises a callback of its own. */
#define STREAM_ORDERED_CALLS(suffix)                                                                         \
    VGPU_TRACED(cuMemAllocAsync##suffix, (CUdeviceptr * address, size_t size, CUstream stream),              \
                allocate_from_current(address, size), address, size, stream)                                 \
    VGPU_TRACED(cuMemAllocFromPoolAsync##suffix,                                                             \
                (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),                    \
                allocate(address, size, pool), address, size, pool, stream)                                  \
    VGPU_TRACED(cuMemFreeAsync##suffix, (CUdeviceptr address, CUstream stream), free_in_stream(address),     \
                address, stream)

STREAM_ORDERED_CALLS()
STREAM_ORDERED_CALLS(_ptsz)

VGPU_TRACED(cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps *properties),
            create(pool, properties), pool, properties)
VGPU_TRACED(cuMemPoolDestroy, (CUmemoryPool pool), destroy(pool), pool)
VGPU_TRACED(cuDeviceGetDefaultMemPool, (CUmemoryPool * pool, CUdevice device), pool_of(device, true, pool),
            pool, device)

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice dev) {
    return pool_of(dev, false, pool);
}

CUresult cuDeviceSetMemPool(CUdevice dev, CUmemoryPool pool) {
    if (!pool || pool->device != dev)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    current[dev] = pool;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep) {
    pthread_mutex_lock(&lock);
    trim(pool, minBytesToKeep);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* NULL for the reuse policies, which are always on. */
static uint64_t *counter_of(CUmemoryPool pool, CUmemPool_attribute attribute) {
    uint64_t *const counters[] = {
        [CU_MEMPOOL_ATTR_RELEASE_THRESHOLD] = &pool->threshold,
        [CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT] = &pool->reserved,
        [CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] = &pool->reserved_high,
        [CU_MEMPOOL_ATTR_USED_MEM_CURRENT] = &pool->used,
        [CU_MEMPOOL_ATTR_USED_MEM_HIGH] = &pool->used_high,
    };
    return counters[attribute];
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value) {
    VGPU_TRY(vgpu_check_unsafe_call());
    if (!pool || !value || attr > CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    const uint64_t *counter = counter_of(pool, attr);
    if (counter)
        *(uint64_t *)value = *counter;
    else
        *(int *)value = 1;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* Setting a high mark, to zero, resets it to the present figure. */
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value) {
    if (!pool || !value || attr > CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
        attr == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT || attr == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    if (attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->threshold = *(const uint64_t *)value;
    else if (attr == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
        pool->reserved_high = pool->reserved;
    else if (attr == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        pool->used_high = pool->used;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* What a graph allocates comes from the pool at once, so graphs hold nothing of their own. */
CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attr, void *value) {
    (void)attr;
    *(uint64_t *)value = 0;
    return vgpu_check_device(device);
}

VGPU_ACCEPTED(cuDeviceSetGraphMemAttribute)
VGPU_ACCEPTED(cuDeviceGraphMemTrim)
VGPU_ACCEPTED(cuMemPoolSetAccess)

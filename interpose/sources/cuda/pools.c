#include "interpose/sources/cuda/pools.h"

#include "base/map.h"
#include "base/scope.h"
#include "cupti/abi.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/recorder.h"

#include <pthread.h>

typedef struct {
    uint64_t handle;
    unsigned device;
    mt_cuda_memory memory;
} pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map pools;
static struct {
    bool is_used, uses_default, knows_default;
    uint64_t graphs, reserved;
} devices[MT_MAX_DEVICES];

static pool *find(uint64_t handle) {
    return mt_map_find(&pools, handle, sizeof(pool));
}

static void add(uint64_t handle, unsigned device, mt_cuda_memory memory) {
    pool *added = find(handle) ? NULL : mt_map_enter_densely(&pools, handle, sizeof *added);
    if (added)
        *added = (pool){handle, device, memory};
}

void mt_open_pool(const mt_cuda_call *call) {
    MT_LOCK(&lock);
    add(call->handle, call->device, call->memory);
}

void mt_close_pool(uint64_t handle) {
    MT_LOCK(&lock);
    pool *found = find(handle);
    if (found)
        mt_map_remove(&pools, found, sizeof *found);
}

void mt_resolve_pool(mt_cuda_call *call) {
    MT_LOCK(&lock);
    const pool *found = find(call->handle);
    if (found) {
        call->memory = found->memory;
        call->device = found->memory == MT_IN_POOL ? found->device : call->device;
    }
    devices[call->device].is_used = true;
    devices[call->device].uses_default |= !found;
}

/* Call before a new trace, so that the pools' totals are recorded again. Needs no guard. */
static void forget_pool_totals(void) {
    MT_LOCK(&lock);
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++)
        devices[device].reserved = 0;
}
MT_LISTEN(attach_prepares, forget_pool_totals);

static uint64_t ask_driver(const mt_driver_calls *driver, unsigned device, bool with_graphs) {
    uint64_t value;
    if (devices[device].uses_default && !devices[device].knows_default) {
        devices[device].knows_default = true;
        if (driver->default_pool(&value, (int)device) == 0)
            add(value, device, MT_IN_POOL);
    }
    if (with_graphs && driver->graph_attribute((int)device, MT_GRAPH_RESERVED_CURRENT, &value) == 0)
        devices[device].graphs = value;
    uint64_t total = devices[device].graphs;
    MT_EACH_SLOT(const pool, each, pools)
        if (each->handle && each->device == device && each->memory == MT_IN_POOL &&
            driver->pool_attribute(each->handle, MT_POOL_RESERVED_CURRENT, &value) == 0)
            total += value;
    return total;
}

uint64_t mt_measure_pools(unsigned device, bool with_graphs) {
    const mt_driver_calls *driver = mt_driver();
    MT_LOCK(&lock);
    uint64_t reserved = devices[device].reserved;
    /* In the default mode, a call that the driver thinks unsafe would spoil any thread's graph capture. */
    int mode = MT_CAPTURE_MODE_RELAXED;
    if (devices[device].is_used && driver->exchange_capture_mode(&mode) == 0) {
        reserved = ask_driver(driver, device, with_graphs);
        driver->exchange_capture_mode(&mode);
    }
    if (reserved != devices[device].reserved) {
        devices[device].reserved = reserved;
        mt_emit(&(mt_record){.type = MT_POOL_RESERVED, .reserved = {device, reserved}});
    }
    return reserved;
}

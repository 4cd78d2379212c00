/* Contexts. Each takes a share of its device's memory while it is active, and its end frees what it owns. */
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct CUctx_st {
    CUdevice device;
    int references; /* of a primary context */
    _Atomic bool is_active;
};

enum { DEEPEST_STACK = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st primary[VGPU_MAX_DEVICES];
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

static void map_device_file(void) {
    int file = memfd_create(VGPU_DEVICE_FILE, MFD_CLOEXEC);
    if (file < 0)
        return;
    void *page = mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0);
    if (page != MAP_FAILED)
        madvise(page, 1, MADV_DONTFORK);
    close(file);
}

static CUresult activate(CUcontext context, CUdevice device) {
    if (context->is_active)
        return CUDA_SUCCESS;
    if (!vgpu_charge(device, vgpu_get_machine()->context_size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_device_file);
    context->device = device;
    context->is_active = true;
    vgpu_count_contexts(device, 1);
    vgpu_raise_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context);
    return CUDA_SUCCESS;
}

static void tear_down(CUcontext context) {
    if (!context->is_active)
        return;
    vgpu_raise_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context);
    context->is_active = false;
    vgpu_count_contexts(context->device, -1);
    vgpu_free_all_of(context);
    vgpu_refund(context->device, vgpu_get_machine()->context_size);
}

CUdevice vgpu_device_of_context(CUcontext context) {
    return context->device;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    pthread_mutex_lock(&lock);
    CUresult result = activate(&primary[dev], dev);
    if (result == CUDA_SUCCESS) {
        primary[dev].references++;
        *pctx = &primary[dev];
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult release_primary(CUdevice device, bool resets) {
    VGPU_TRY(vgpu_check_device(device));
    pthread_mutex_lock(&lock);
    bool is_valid = resets || primary[device].references > 0;
    if (resets || (is_valid && --primary[device].references == 0))
        tear_down(&primary[device]);
    pthread_mutex_unlock(&lock);
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    VGPU_TRACED(cuDevicePrimaryCtxRelease_v2, release_primary(dev, false), dev);
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
    VGPU_TRACED(cuDevicePrimaryCtxReset_v2, release_primary(dev, true), dev);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active) {
    VGPU_TRY(vgpu_check_device(dev));
    *flags = 0;
    *active = primary[dev].is_active;
    return CUDA_SUCCESS;
}

static CUresult create(CUcontext *context, CUdevice device) {
    VGPU_TRY(vgpu_check_device(device));
    CUcontext created = calloc(1, sizeof *created);
    if (!created || activate(created, device) != CUDA_SUCCESS) {
        free(created);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *context = created;
    return cuCtxPushCurrent(created);
}

VGPU_EXACT(CUresult, cuCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device)) {
    (void)flags;
    return create(context, device);
}

VGPU_EXACT(CUresult, cuCtxCreate_v3,
           (CUcontext * context, void *affinities, int count, unsigned flags, CUdevice device)) {
    (void)affinities, (void)count, (void)flags;
    return create(context, device);
}

VGPU_EXACT(CUresult, cuCtxCreate_v4, (CUcontext * context, void *options, unsigned flags, CUdevice device)) {
    (void)options, (void)flags;
    return create(context, device);
}

/* The context's struct is not freed, since it may still be current on another thread. */
static CUresult destroy(CUcontext context) {
    if (!context || !context->is_active || context->references > 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    tear_down(context);
    if (depth > 0 && stack[depth - 1] == context)
        depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext ctx) {
    VGPU_TRACED(cuCtxDestroy_v2, destroy(ctx), ctx);
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    *pctx = depth > 0 ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    if (!ctx || depth == DEEPEST_STACK)
        return CUDA_ERROR_INVALID_VALUE;
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (pctx)
        *pctx = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    if (depth > 0)
        depth--;
    if (ctx)
        stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = stack[depth - 1]->device;
    return stack[depth - 1]->is_active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    if (leastPriority)
        *leastPriority = 0;
    if (greatestPriority)
        *greatestPriority = -5;
    return CUDA_SUCCESS;
}

VGPU_ACCEPTED(cuCtxEnablePeerAccess)
VGPU_ACCEPTED(cuCtxSetLimit)

VGPU_EXACT(CUresult, cuCtxGetDevice_v2, (CUdevice * device, CUcontext ctx)) {
    if (!ctx)
        return cuCtxGetDevice(device);
    *device = ctx->device;
    return CUDA_SUCCESS;
}

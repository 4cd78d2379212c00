#include "vgpu/libraries/nccl_buffers.h"

#include "base/list.h"
#include "vgpu/driver/driver.h"
#include "vgpu/libraries/nccl_sizes.h"

#include <stdatomic.h>

typedef struct {
    void *address;
    bool is_on_host;
} piece;

struct vgpu_buffers {
    CUdevice device;
    vgpu_nccl_use use;
    vgpu_nccl_size held;
    MT_LIST(piece) pieces;
    struct {
        bool sends, receives;
    } peers[];
};

/* Device memory is taken and given back through the driver's virtual memory calls, in NCCL's order. */
static void *map_memory(CUdevice device, size_t size) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size = vgpu_round_up(size, VGPU_PAGE_SIZE);
    if (cuMemCreate(&handle, size, &properties, 0) != CUDA_SUCCESS)
        return NULL;
    if (cuMemAddressReserve(&address, size, 0, 0, 0) != CUDA_SUCCESS ||
        cuMemMap(address, size, 0, handle, 0) != CUDA_SUCCESS) {
        cuMemRelease(handle);
        return NULL;
    }
    return (void *)address;
}

static bool unmap_memory(void *address) {
    CUmemGenericAllocationHandle handle;
    size_t size;
    if (cuMemGetAddressRange(NULL, &size, (uintptr_t)address) != CUDA_SUCCESS ||
        cuMemRetainAllocationHandle(&handle, address) != CUDA_SUCCESS)
        return false;
    cuMemRelease(handle);
    cuMemUnmap((uintptr_t)address, size);
    cuMemRelease(handle);
    cuMemAddressFree((uintptr_t)address, size);
    return true;
}

/* A toy capacity, far below any card's, should still leave room for tensors. */
static size_t to_scale(uint64_t estimate) {
    uint64_t capacity = vgpu_get_machine()->capacity;
    return capacity < UINT64_C(4) << 30 ? mt_smaller(estimate, capacity / 32 + 1) : estimate;
}

static bool grow(struct vgpu_buffers *buffers, bool is_on_host, uint64_t *held, uint64_t wanted) {
    if (wanted <= *held)
        return true;
    piece *added = MT_TRY_APPEND(buffers->pieces);
    if (!added)
        return false;
    *added = (piece){NULL, is_on_host};
    if (is_on_host)
        cuMemHostAlloc(&added->address, wanted - *held, 0);
    else
        added->address = map_memory(buffers->device, to_scale(wanted - *held));
    if (!added->address) {
        buffers->pieces.count--;
        return false;
    }
    *held = wanted;
    return true;
}

/* To receive takes more than to send, so the peers of a rank that runs alone may be fuller than it is. */
static uint64_t due_of_peer(const vgpu_group *group) {
    vgpu_nccl_use own = group->buffers->use, theirs = own;
    theirs.sends_to = own.receives_from > 0;
    theirs.receives_from = own.sends_to > 0;
    return vgpu_size_of_communicator(vgpu_get_machine()->model, group->ranks, theirs).device;
}

static int take_what_is_due(const vgpu_group *group) {
    struct vgpu_buffers *buffers = group->buffers;
    vgpu_nccl_size due = vgpu_size_of_communicator(vgpu_get_machine()->model, group->ranks, buffers->use);
    if (!group->board)
        due.device = mt_larger(due.device, due_of_peer(group));
    CUdevice current;
    bool has_all = vgpu_enter_device(&current) && grow(buffers, false, &buffers->held.device, due.device) &&
                   grow(buffers, true, &buffers->held.host, due.host);
    return has_all ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

static bool load_kernels(CUdevice device) {
    static _Atomic bool are_loaded[VGPU_MAX_DEVICES];
    if (atomic_exchange(&are_loaded[device], true) || map_memory(device, to_scale(VGPU_NCCL_KERNELS)))
        return true;
    are_loaded[device] = false;
    return false;
}

int vgpu_open_buffers(vgpu_group *group) {
    group->buffers = calloc(1, sizeof *group->buffers + (size_t)group->ranks * sizeof *group->buffers->peers);
    if (!group->buffers)
        return NCCL_SYSTEM_ERROR;
    if (!vgpu_enter_device(&group->buffers->device) || !load_kernels(group->buffers->device))
        return NCCL_CUDA_ERROR;
    return take_what_is_due(group);
}

static void note_peers(const vgpu_group *group, bool sends, int first, int last) {
    struct vgpu_buffers *buffers = group->buffers;
    for (int peer = first; peer <= last; peer++) {
        bool *is_connected = sends ? &buffers->peers[peer].sends : &buffers->peers[peer].receives;
        if (peer != group->rank && !*is_connected)
            ++*(sends ? &buffers->use.sends_to : &buffers->use.receives_from);
        *is_connected = true;
    }
}

int vgpu_connect(vgpu_group *group, vgpu_purpose purpose, int peer) {
    bool is_all = peer == VGPU_EVERY_PEER;
    if (!group || (!is_all && (peer < 0 || peer >= group->ranks)))
        return NCCL_INVALID_ARGUMENT;
    if (purpose == VGPU_FOR_SENDING || purpose == VGPU_FOR_RECEIVING) {
        note_peers(group, purpose == VGPU_FOR_SENDING, is_all ? 0 : peer, is_all ? group->ranks - 1 : peer);
    } else {
        group->buffers->use.has_collective = true;
        group->buffers->use.has_all_reduce |= purpose == VGPU_FOR_ALL_REDUCE;
    }
    return take_what_is_due(group);
}

void vgpu_close_buffers(vgpu_group *group) {
    if (!group->buffers)
        return;
    MT_EACH(each, group->buffers->pieces) {
        if (each->is_on_host)
            cuMemFreeHost(each->address);
        else
            unmap_memory(each->address);
    }
    free(group->buffers->pieces.items);
    free(group->buffers);
    group->buffers = NULL;
}

/* For the job's own tensors, which NCCL can then reach without a copy. */
VGPU_API int ncclMemAlloc(void **address, size_t size) {
    CUdevice device;
    if (!address)
        return NCCL_INVALID_ARGUMENT;
    *address = size && vgpu_enter_device(&device) ? map_memory(device, size) : NULL;
    return *address || size == 0 ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

VGPU_API int ncclMemFree(void *address) {
    return !address || unmap_memory(address) ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

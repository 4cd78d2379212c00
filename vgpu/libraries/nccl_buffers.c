/* What a communicator holds on its device, taken and given back through the driver's virtual memory calls,
 * in NCCL's order. The size is an estimate; see docs/virtual-gpu.md. */
#include "vgpu/libraries/nccl.h"
#include "vgpu/libraries/static_runtime.h"

enum { ESTIMATE = 576 << 20, PAGE_SIZE = 2 << 20 };

bool vgpu_take_nccl_buffers(vgpu_group *group) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    size_t capacity;
    if (!vgpu_enter_device(&properties.location.id) ||
        cuDeviceTotalMem(&capacity, properties.location.id) != CUDA_SUCCESS)
        return false;
    /* A toy capacity should still leave room for tensors. */
    size_t size = capacity / 16 < ESTIMATE ? (capacity / 16 / PAGE_SIZE + 1) * PAGE_SIZE : ESTIMATE;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    if (cuMemCreate(&handle, size, &properties, 0) != CUDA_SUCCESS)
        return false;
    if (cuMemAddressReserve(&address, size, 0, 0, 0) != CUDA_SUCCESS ||
        cuMemMap(address, size, 0, handle, 0) != CUDA_SUCCESS) {
        cuMemRelease(handle);
        return false;
    }
    group->buffers = address;
    return true;
}

void vgpu_free_nccl_buffers(const vgpu_group *group) {
    CUmemGenericAllocationHandle handle;
    size_t size;
    if (cuMemGetAddressRange(NULL, &size, group->buffers) != CUDA_SUCCESS ||
        cuMemRetainAllocationHandle(&handle, (void *)group->buffers) != CUDA_SUCCESS)
        return;
    cuMemRelease(handle);
    cuMemUnmap(group->buffers, size);
    cuMemRelease(handle);
    cuMemAddressFree(group->buffers, size);
}

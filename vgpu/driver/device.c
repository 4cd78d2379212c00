/* Initialisation, and what a device says about itself. */
#include "vgpu/driver/callbacks.h"

#include <stdio.h>

CUresult cuInit(unsigned Flags) {
    if (Flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    vgpu_choose_devices();
    vgpu_inject();
    return vgpu_get_machine()->devices > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = VGPU_DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult vgpu_check_device(CUdevice device) {
    int devices = vgpu_get_machine()->devices;
    if (devices == 0)
        return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    VGPU_TRY(vgpu_check_device(0));
    *count = vgpu_get_machine()->devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    VGPU_TRY(vgpu_check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    snprintf(name, (size_t)len, "%s", vgpu_get_machine()->model->product);
    return CUDA_SUCCESS;
}

VGPU_API CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    vgpu_card_uuid(vgpu_get_machine()->card_of_device[dev], (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

VGPU_SAME_AS(cuDeviceGetUuid_v2, cuDeviceGetUuid);

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    *bytes = vgpu_get_machine()->capacity;
    return CUDA_SUCCESS;
}

static int pci_bus(CUdevice device) {
    return vgpu_get_machine()->card_of_device[device] + 1;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", pci_bus(dev));
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev) {
    VGPU_TRY(vgpu_check_device(dev));
    VGPU_TRY(vgpu_check_device(peerDev));
    *canAccessPeer = dev != peerDev && vgpu_get_machine()->model->link != VGPU_THROUGH_HOST;
    return CUDA_SUCCESS;
}

static int most_blocks(const vgpu_card *card) {
    if (card->threads_per_multiprocessor == 2048)
        return 32;
    return card->major * 10 + card->minor <= 86 ? 16 : 24;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    const vgpu_card *card = vgpu_get_machine()->model;
    int reserved_kib = card->major >= 8;
    const int values[] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = card->major,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = card->minor,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = card->multiprocessors,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = card->threads_per_multiprocessor,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = card->shared_kib_per_multiprocessor
                                                                     << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] =
            (card->shared_kib_per_multiprocessor - reserved_kib) << 10,
        [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = reserved_kib << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = most_blocks(card),
        [CU_DEVICE_ATTRIBUTE_INTEGRATED] = card->shares_host_memory,
        [CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] = pci_bus(dev),
        [CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH] = card->major >= 9,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_PITCH] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 48 << 10,
        [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT] = 512,
        /* An A100's figures: programs divide by these, but size no tensor from them. */
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 40 << 20,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1410000,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 1410000,
        /* The features that the virtual GPU has. Any other attribute is 0. */
        [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS] = 1,
        [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1,
        [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
    };
    *pi = attrib < sizeof values / sizeof *values ? values[attrib] : 0;
    return CUDA_SUCCESS;
}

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

VGPU_EXACT(CUresult, cuDeviceGetUuid_v2, (CUuuid * uuid, CUdevice dev)) {
    VGPU_TRY(vgpu_check_device(dev));
    vgpu_card_uuid(vgpu_get_machine()->card_of_device[dev], (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

VGPU_EXACT(CUresult, cuDeviceGetUuid, (CUuuid * uuid, CUdevice dev)) {
    return vgpu_exact_cuDeviceGetUuid_v2(uuid, dev);
}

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
    *canAccessPeer = dev != peerDev;
    return CUDA_SUCCESS;
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    const vgpu_card *card = vgpu_get_machine()->model;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return card->major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return card->minor;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return card->multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return card->threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return card->shared_kib_per_multiprocessor << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return (card->shared_kib_per_multiprocessor - 1) << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
        return card->threads_per_multiprocessor == 2048 ? 32 : card->minor == 6 ? 16 : 24;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return pci_bus(device);
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
        return card->major >= 9;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
        return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
        return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
        return 65536;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
        return 512;
    /* An A100's figures: programs divide by these, but size no tensor from them. */
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
        return 5120;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
        return 1410000;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return 1;
    default: /* A feature that the virtual GPU does not have. */
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    VGPU_TRY(vgpu_check_device(dev));
    *pi = attribute_of(dev, attrib);
    return CUDA_SUCCESS;
}

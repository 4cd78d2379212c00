/* cudaDeviceProp, which CUDA 12 and 13 lay out differently. One build serves both, so the offsets are a
 * table; the tests check it against each release's own header. */
#include "vgpu/runtime/runtime.h"

#include <string.h>

typedef enum { CUDA_12, CUDA_13, LAYOUTS } layout;

enum { NAME_OFFSET = 0, NAME_SIZE = 256, UUID_OFFSET = 256, TOTAL_MEMORY_OFFSET = 288 };

static const size_t struct_size[LAYOUTS] = {1032, 1008};

#define INT(attribute) CU_DEVICE_ATTRIBUTE_##attribute, sizeof(int)
#define SIZE(attribute) CU_DEVICE_ATTRIBUTE_##attribute, sizeof(size_t)

static const struct {
    CUdevice_attribute attribute;
    size_t width;
    size_t offset[LAYOUTS];
} fields[] = {
    {SIZE(MAX_SHARED_MEMORY_PER_BLOCK), {296, 296}},
    {INT(MAX_REGISTERS_PER_BLOCK), {304, 304}},
    {INT(WARP_SIZE), {308, 308}},
    {SIZE(MAX_PITCH), {312, 312}},
    {INT(MAX_THREADS_PER_BLOCK), {320, 320}},
    {INT(MAX_BLOCK_DIM_X), {324, 324}},
    {INT(MAX_BLOCK_DIM_Y), {328, 328}},
    {INT(MAX_BLOCK_DIM_Z), {332, 332}},
    {INT(MAX_GRID_DIM_X), {336, 336}},
    {INT(MAX_GRID_DIM_Y), {340, 340}},
    {INT(MAX_GRID_DIM_Z), {344, 344}},
    {SIZE(TOTAL_CONSTANT_MEMORY), {352, 352}},
    {INT(COMPUTE_CAPABILITY_MAJOR), {360, 360}},
    {INT(COMPUTE_CAPABILITY_MINOR), {364, 364}},
    {SIZE(TEXTURE_ALIGNMENT), {368, 368}},
    {INT(MULTIPROCESSOR_COUNT), {388, 384}},
    {INT(INTEGRATED), {396, 388}},
    {INT(CAN_MAP_HOST_MEMORY), {400, 392}},
    {INT(CONCURRENT_KERNELS), {576, 560}},
    {INT(PCI_BUS_ID), {584, 568}},
    {INT(ASYNC_ENGINE_COUNT), {600, 584}},
    {INT(UNIFIED_ADDRESSING), {604, 588}},
    {INT(GLOBAL_MEMORY_BUS_WIDTH), {612, 592}},
    {INT(L2_CACHE_SIZE), {616, 596}},
    {INT(MAX_THREADS_PER_MULTIPROCESSOR), {624, 604}},
    {INT(STREAM_PRIORITIES_SUPPORTED), {628, 608}},
    {SIZE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR), {640, 624}},
    {INT(MAX_REGISTERS_PER_MULTIPROCESSOR), {648, 632}},
    {INT(COOPERATIVE_LAUNCH), {688, 668}},
    {SIZE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), {696, 672}},
    {INT(MAX_BLOCKS_PER_MULTIPROCESSOR), {712, 688}},
    {SIZE(RESERVED_SHARED_MEMORY_PER_BLOCK), {720, 696}},
    {INT(HOST_REGISTER_SUPPORTED), {728, 704}},
};

static CUresult fill(char *properties, layout release, int ordinal) {
    CUdevice device;
    VGPU_TRY(cuDeviceGet(&device, ordinal));
    memset(properties, 0, struct_size[release]);
    cuDeviceGetName(properties + NAME_OFFSET, NAME_SIZE, device);
    cuDeviceGetUuid((CUuuid *)(properties + UUID_OFFSET), device);
    cuDeviceTotalMem((size_t *)(properties + TOTAL_MEMORY_OFFSET), device);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        int value;
        cuDeviceGetAttribute(&value, fields[i].attribute, device);
        char *field = properties + fields[i].offset[release];
        if (fields[i].width == sizeof(int))
            *(int *)field = value;
        else
            *(size_t *)field = (size_t)value;
    }
    return CUDA_SUCCESS;
}

VGPU_EXACT(cudaError_t, cudaGetDeviceProperties_v2, (void *properties, int device)) {
    return VGPU_INITIALISED(fill(properties, CUDA_12, device));
}

VGPU_EXACT(cudaError_t, cudaGetDeviceProperties, (void *properties, int device)) {
    /* CUDA 11 used this name for a smaller struct, which filling would overrun. */
    if (vgpu_runtime_major() < 13)
        return vgpu_refuse_runtime_call("cudaGetDeviceProperties, before CUDA 12");
    return VGPU_INITIALISED(fill(properties, CUDA_13, device));
}

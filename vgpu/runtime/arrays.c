#include "vgpu/runtime/runtime.h"

/* Only the width of a channel bears on memory. The runtime's flags are the driver's. */
static CUDA_ARRAY3D_DESCRIPTOR describe(const struct cudaChannelFormatDesc *format, struct cudaExtent extent,
                                        unsigned flags) {
    CUarray_format channel = format->x == 8    ? CU_AD_FORMAT_UNSIGNED_INT8
                             : format->x == 16 ? CU_AD_FORMAT_UNSIGNED_INT16
                                               : CU_AD_FORMAT_UNSIGNED_INT32;
    int channels = (format->x > 0) + (format->y > 0) + (format->z > 0) + (format->w > 0);
    return (CUDA_ARRAY3D_DESCRIPTOR){extent.width, extent.height,      extent.depth,
                                     channel,      (unsigned)channels, flags};
}

struct cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, enum cudaChannelFormatKind f) {
    return (struct cudaChannelFormatDesc){x, y, z, w, f};
}

cudaError_t cudaMalloc3DArray(cudaArray_t *array, const struct cudaChannelFormatDesc *desc,
                              struct cudaExtent extent, unsigned flags) {
    CUDA_ARRAY3D_DESCRIPTOR described = describe(desc, extent, flags);
    return VGPU_IN_CONTEXT(cuArray3DCreate((CUarray *)array, &described));
}

cudaError_t cudaMallocArray(cudaArray_t *array, const struct cudaChannelFormatDesc *desc, size_t width,
                            size_t height, unsigned flags) {
    return cudaMalloc3DArray(array, desc, (struct cudaExtent){width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t *mipmappedArray,
                                     const struct cudaChannelFormatDesc *desc, struct cudaExtent extent,
                                     unsigned numLevels, unsigned flags) {
    CUDA_ARRAY3D_DESCRIPTOR described = describe(desc, extent, flags);
    return VGPU_IN_CONTEXT(cuMipmappedArrayCreate((CUmipmappedArray *)mipmappedArray, &described, numLevels));
}

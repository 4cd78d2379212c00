/* CUDA arrays, with no padding. A handle is the address of the array's memory. */
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/memory.h"

static size_t channel_size(CUarray_format format) {
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static size_t at_least_one(size_t extent) {
    return extent ? extent : 1;
}

static CUresult create(void *handle, const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned levels) {
    if (!array || array->Width == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (!channel_size(array->Format) || array->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return vgpu_refuse_driver_call("cuArray3DCreate, for this format or these flags");
    size_t layers = array->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) ? array->Depth : 0;
    size_t width = array->Width, height = array->Height, depth = layers ? 0 : array->Depth, elements = 0;
    for (size_t left = at_least_one(levels); left > 0 && (width || height || depth); left--) {
        elements += at_least_one(width) * at_least_one(height) * at_least_one(depth) * at_least_one(layers);
        width /= 2, height /= 2, depth /= 2;
    }
    return vgpu_allocate(VGPU_ARRAY, elements * array->NumChannels * channel_size(array->Format), handle);
}

static CUresult create_flat(CUarray *handle, const CUDA_ARRAY_DESCRIPTOR *flat) {
    if (!flat)
        return CUDA_ERROR_INVALID_VALUE;
    return create(
        handle, &(CUDA_ARRAY3D_DESCRIPTOR){flat->Width, flat->Height, 0, flat->Format, flat->NumChannels, 0},
        1);
}

CUresult cuArrayCreate(CUarray *pHandle, const CUDA_ARRAY_DESCRIPTOR *pAllocateArray) {
    VGPU_TRACED(cuArrayCreate_v2, create_flat(pHandle, pAllocateArray), pHandle, pAllocateArray);
}

CUresult cuArray3DCreate(CUarray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pAllocateArray) {
    VGPU_TRACED(cuArray3DCreate_v2, create(pHandle, pAllocateArray, 1), pHandle, pAllocateArray);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pMipmappedArrayDesc,
                                unsigned numMipmapLevels) {
    VGPU_TRACED(cuMipmappedArrayCreate, create(pHandle, pMipmappedArrayDesc, numMipmapLevels), pHandle,
                pMipmappedArrayDesc, numMipmapLevels);
}

CUresult cuArrayDestroy(CUarray hArray) {
    VGPU_TRACED(cuArrayDestroy, vgpu_free(VGPU_ARRAY, (uintptr_t)hArray), hArray);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray hMipmappedArray) {
    VGPU_TRACED(cuMipmappedArrayDestroy, vgpu_free(VGPU_ARRAY, (uintptr_t)hMipmappedArray), hMipmappedArray);
}

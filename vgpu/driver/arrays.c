/* CUDA arrays, with no padding. A handle is the address of the array's memory. */
#include "vgpu/driver/callbacks.h"
#include "vgpu/driver/memory.h"

/* 0 for a format that is not supported. */
static size_t channel_size(CUarray_format format) {
    static const unsigned char sizes[] = {
        [CU_AD_FORMAT_UNSIGNED_INT8] = 1,  [CU_AD_FORMAT_SIGNED_INT8] = 1,
        [CU_AD_FORMAT_UNSIGNED_INT16] = 2, [CU_AD_FORMAT_SIGNED_INT16] = 2,
        [CU_AD_FORMAT_UNSIGNED_INT32] = 4, [CU_AD_FORMAT_SIGNED_INT32] = 4,
        [CU_AD_FORMAT_HALF] = 2,           [CU_AD_FORMAT_FLOAT] = 4,
    };
    return format < sizeof sizes ? sizes[format] : 0;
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

VGPU_TRACED(cuArrayCreate_v2, (CUarray * handle, const CUDA_ARRAY_DESCRIPTOR *shape),
            create_flat(handle, shape), handle, shape)
VGPU_TRACED(cuArray3DCreate_v2, (CUarray * handle, const CUDA_ARRAY3D_DESCRIPTOR *shape),
            create(handle, shape, 1), handle, shape)
VGPU_TRACED(cuMipmappedArrayCreate,
            (CUmipmappedArray * handle, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels),
            create(handle, shape, levels), handle, shape, levels)
VGPU_TRACED(cuArrayDestroy, (CUarray array), vgpu_free(VGPU_ARRAY, (uintptr_t)array), array)
VGPU_TRACED(cuMipmappedArrayDestroy, (CUmipmappedArray array), vgpu_free(VGPU_ARRAY, (uintptr_t)array), array)

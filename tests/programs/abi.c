/* Holds the declarations that memtrace repeats against NVIDIA's headers, as it compiles. Then it prints the
 * name and id of each call that we follow. */
#include "cupti/abi.h"
#include "cupti/call.h"
#include "interpose/sources/cuda/nvml.h"

#include <cupti.h>
#include <nvml.h>
#include <stdio.h>

#define EQUAL(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is not " #theirs)
#define FIELD(ours, our_field, theirs, their_field)                                                          \
    EQUAL(offsetof(ours, our_field), offsetof(theirs, their_field));                                         \
    EQUAL(sizeof(((ours *)0)->our_field), sizeof(((theirs *)0)->their_field))

EQUAL(MT_CUPTI_OTHER_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
EQUAL(MT_CUPTI_VIRTUALISED_CARD, CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED);
EQUAL(MT_CUPTI_CONFIDENTIAL_CARD, CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED);
EQUAL(MT_CUPTI_MINING_CARD, CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED);
EQUAL(MT_DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
EQUAL(MT_DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_RESOURCE);
EQUAL(MT_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
EQUAL(MT_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
EQUAL(MT_API_ENTER, CUPTI_API_ENTER);
EQUAL(MT_CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
EQUAL(MT_CUDA_OUT_OF_MEMORY, cudaErrorMemoryAllocation);
EQUAL(MT_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
EQUAL(MT_LOCATION_DEVICE, cudaMemLocationTypeDevice);
EQUAL(MT_POOL_RESERVED_CURRENT, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
EQUAL(MT_GRAPH_RESERVED_CURRENT, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
EQUAL(MT_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);

#define ARRAY_FLAG(ours, drivers, runtimes)                                                                  \
    EQUAL(ours, drivers);                                                                                    \
    EQUAL(ours, runtimes)
ARRAY_FLAG(MT_ARRAY_LAYERED, CUDA_ARRAY3D_LAYERED, cudaArrayLayered);
ARRAY_FLAG(MT_ARRAY_CUBEMAP, CUDA_ARRAY3D_CUBEMAP, cudaArrayCubemap);
ARRAY_FLAG(MT_ARRAY_SPARSE, CUDA_ARRAY3D_SPARSE, cudaArraySparse);
ARRAY_FLAG(MT_ARRAY_DEFERRED, CUDA_ARRAY3D_DEFERRED_MAPPING, cudaArrayDeferredMapping);

FIELD(mt_callback_data, site, CUpti_CallbackData, callbackSite);
FIELD(mt_callback_data, parameters, CUpti_CallbackData, functionParams);
FIELD(mt_callback_data, result, CUpti_CallbackData, functionReturnValue);
FIELD(mt_callback_data, context, CUpti_CallbackData, context);
FIELD(mt_callback_data, correlation, CUpti_CallbackData, correlationData);
EQUAL(offsetof(CUpti_ResourceData, context), 0);

#define PLACEMENT(theirs)                                                                                    \
    FIELD(mt_placement, location_type, theirs, location.type);                                               \
    FIELD(mt_placement, location, theirs, location.id)
PLACEMENT(CUmemAllocationProp);
PLACEMENT(CUmemPoolProps);
PLACEMENT(struct cudaMemPoolProps);

FIELD(mt_array_descriptor, height, CUDA_ARRAY_DESCRIPTOR, Height);
FIELD(mt_array_descriptor, format, CUDA_ARRAY_DESCRIPTOR, Format);
FIELD(mt_array_descriptor, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
FIELD(mt_array_3d_descriptor, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
FIELD(mt_array_3d_descriptor, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
FIELD(mt_array_3d_descriptor, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
FIELD(mt_array_3d_descriptor, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);

#define GIVES(call, field) FIELD(mt_allocate_parameters, result, call##_params, field)
#define ALLOCATES(call, field)                                                                               \
    GIVES(call, field);                                                                                      \
    FIELD(mt_allocate_parameters, size, call##_params, bytesize)
#define TAKES(call, field) FIELD(mt_subject_parameters, subject, call##_params, field)
ALLOCATES(cuMemAlloc_v2, dptr);
ALLOCATES(cuMemAllocManaged, dptr);
ALLOCATES(cuMemAllocHost_v2, pp);
ALLOCATES(cuMemHostAlloc, pp);
ALLOCATES(cuMemAllocAsync, dptr);
ALLOCATES(cuMemAllocAsync_ptsz, dptr);
ALLOCATES(cuMemAllocFromPoolAsync, dptr);
ALLOCATES(cuMemAllocFromPoolAsync_ptsz, dptr);
GIVES(cuMemAllocPitch_v2, dptr);
GIVES(cuArrayCreate_v2, pHandle);
GIVES(cuArray3DCreate_v2, pHandle);
GIVES(cuMipmappedArrayCreate, pHandle);
GIVES(cuDeviceGetDefaultMemPool, pool_out);
GIVES(cuMemPoolCreate, pool);
GIVES(cuMemPoolImportPointer, ptr_out);
GIVES(cuIpcOpenMemHandle, pdptr);
GIVES(cuIpcOpenMemHandle_v2, pdptr);
GIVES(cuMemCreate, handle);
GIVES(cuMemImportFromShareableHandle, handle);
GIVES(cuMemRetainAllocationHandle, handle);
TAKES(cuMemFree_v2, dptr);
TAKES(cuMemFreeHost, p);
TAKES(cuMemHostRegister, p);
TAKES(cuMemHostRegister_v2, p);
TAKES(cuMemHostUnregister, p);
TAKES(cuArrayDestroy, hArray);
TAKES(cuMipmappedArrayDestroy, hMipmappedArray);
TAKES(cuMemFreeAsync, dptr);
TAKES(cuMemFreeAsync_ptsz, dptr);
TAKES(cuMemPoolDestroy, pool);
TAKES(cuIpcCloseMemHandle, dptr);
TAKES(cuMemRelease, handle);
TAKES(cuMemMap, ptr);
TAKES(cuMemUnmap, ptr);
FIELD(mt_allocate_parameters, pool, cuMemAllocFromPoolAsync_params, pool);
FIELD(mt_allocate_parameters, pool, cuMemAllocFromPoolAsync_ptsz_params, pool);
FIELD(mt_allocate_parameters, size, cuMemCreate_params, size);
FIELD(mt_allocate_parameters, placement, cuMemCreate_params, prop);
FIELD(mt_pitched_parameters, pitch, cuMemAllocPitch_v2_params, pPitch);
FIELD(mt_pitched_parameters, width, cuMemAllocPitch_v2_params, WidthInBytes);
FIELD(mt_pitched_parameters, height, cuMemAllocPitch_v2_params, Height);
FIELD(mt_lookup_parameters, description, cuArrayCreate_v2_params, pAllocateArray);
FIELD(mt_lookup_parameters, description, cuArray3DCreate_v2_params, pAllocateArray);
FIELD(mt_lookup_parameters, description, cuMipmappedArrayCreate_params, pMipmappedArrayDesc);
FIELD(mt_lookup_parameters, levels, cuMipmappedArrayCreate_params, numMipmapLevels);
FIELD(mt_lookup_parameters, description, cuMemPoolCreate_params, poolProps);
FIELD(mt_lookup_parameters, device, cuDeviceGetDefaultMemPool_params, dev);
FIELD(mt_lookup_parameters, address, cuMemRetainAllocationHandle_params, addr);
FIELD(mt_subject_parameters, size, cuMemHostRegister_params, bytesize);
FIELD(mt_subject_parameters, size, cuMemHostRegister_v2_params, bytesize);
FIELD(mt_subject_parameters, size, cuMemMap_params, size);
FIELD(mt_subject_parameters, handle, cuMemMap_params, handle);
FIELD(mt_subject_parameters, size, cuMemUnmap_params, size);

EQUAL(MT_NVML_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
EQUAL(MT_NVML_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
EQUAL(sizeof(mt_nvml_process), sizeof(nvmlProcessInfo_t));
EQUAL(sizeof(mt_nvml_process), sizeof(nvmlProcessInfo_v2_t));
EQUAL(sizeof(mt_nvml_memory), sizeof(nvmlMemory_t));
FIELD(mt_nvml_process, pid, nvmlProcessInfo_t, pid);
FIELD(mt_nvml_process, used, nvmlProcessInfo_t, usedGpuMemory);
FIELD(mt_nvml_memory, free, nvmlMemory_t, free);
FIELD(mt_nvml_memory, used, nvmlMemory_t, used);

#define SAME_ID(name, id, reader) EQUAL(id, CUPTI_DRIVER_TRACE_CBID_##name);
MT_DRIVER_CALLS(SAME_ID)

#define PRINT(name, id, reader) printf("%s %d\n", #name, id);

int main(void) {
    MT_DRIVER_CALLS(PRINT)
    return 0;
}

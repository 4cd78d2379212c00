/* What we use of CUPTI's and the driver's headers, the same from CUDA 11.8 to 13. It is repeated here so
 * that the library builds with no toolkit; tests/programs/abi.c checks it against each release's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MT_CUPTI_SUCCESS = 0, MT_CUPTI_OTHER_SUBSCRIBER = 39 };
enum { MT_CUPTI_VIRTUALISED_CARD = 33, MT_CUPTI_CONFIDENTIAL_CARD = 41, MT_CUPTI_MINING_CARD = 42 };
enum { MT_DOMAIN_DRIVER = 1, MT_DOMAIN_RESOURCE = 3 };
enum { MT_CONTEXT_CREATED = 1, MT_CONTEXT_DESTROY_STARTING = 2 };
enum { MT_API_ENTER = 0 };
enum { MT_LOCATION_DEVICE = 1 };
enum { MT_POOL_RESERVED_CURRENT = 5, MT_GRAPH_RESERVED_CURRENT = 2, MT_CAPTURE_MODE_RELAXED = 2 };
enum { MT_ARRAY_LAYERED = 0x01, MT_ARRAY_CUBEMAP = 0x04, MT_ARRAY_SPARSE = 0x40, MT_ARRAY_DEFERRED = 0x80 };

/* The driver's calls that we follow: name, callback id, and how its parameters are read. */
#define MT_DRIVER_CALLS(X)                                                                                   \
    X(cuMemAlloc_v2, 243, device)                                                                            \
    X(cuMemAllocPitch_v2, 244, pitched)                                                                      \
    X(cuMemAllocManaged, 371, managed)                                                                       \
    X(cuMemFree_v2, 245, free)                                                                               \
    X(cuMemAllocHost_v2, 294, host)                                                                          \
    X(cuMemHostAlloc, 39, host)                                                                              \
    X(cuMemFreeHost, 38, free)                                                                               \
    X(cuMemHostRegister, 301, registered)                                                                    \
    X(cuMemHostRegister_v2, 379, registered)                                                                 \
    X(cuMemHostUnregister, 302, free)                                                                        \
    X(cuArrayCreate_v2, 272, array)                                                                          \
    X(cuArray3DCreate_v2, 274, array_3d)                                                                     \
    X(cuArrayDestroy, 89, free)                                                                              \
    X(cuMipmappedArrayCreate, 347, mipmapped)                                                                \
    X(cuMipmappedArrayDestroy, 349, free)                                                                    \
    X(cuMemAllocAsync, 598, pooled)                                                                          \
    X(cuMemAllocAsync_ptsz, 599, pooled)                                                                     \
    X(cuMemAllocFromPoolAsync, 611, from_pool)                                                               \
    X(cuMemAllocFromPoolAsync_ptsz, 612, from_pool)                                                          \
    X(cuMemFreeAsync, 600, free)                                                                             \
    X(cuMemFreeAsync_ptsz, 601, free)                                                                        \
    X(cuDeviceGetDefaultMemPool, 606, default_pool)                                                          \
    X(cuMemPoolCreate, 607, new_pool)                                                                        \
    X(cuMemPoolDestroy, 608, close_pool)                                                                     \
    X(cuMemPoolImportPointer, 616, imported)                                                                 \
    X(cuIpcOpenMemHandle, 329, imported)                                                                     \
    X(cuIpcOpenMemHandle_v2, 567, imported)                                                                  \
    X(cuIpcCloseMemHandle, 330, free)                                                                        \
    X(cuMemCreate, 549, create)                                                                              \
    X(cuMemImportFromShareableHandle, 555, imported_handle)                                                  \
    X(cuMemRetainAllocationHandle, 565, retain)                                                              \
    X(cuMemRelease, 550, release)                                                                            \
    X(cuMemMap, 551, map)                                                                                    \
    X(cuMemUnmap, 552, unmap)

/* CUpti_CallbackData. CUpti_ResourceData begins with its context. */
typedef struct {
    int site;
    const char *function;
    const void *parameters;
    const int *result;
    const char *symbol;
    void *context;
    uint32_t context_number;
    uint64_t *correlation; /* for the subscriber's use, from a call's entry to its exit */
} mt_callback_data;

/* How CUmemAllocationProp, CUmemPoolProps and cudaMemPoolProps begin. */
typedef struct {
    int type, handle_types, location_type, location;
} mt_placement;

typedef struct {
    size_t width, height;
    unsigned format, channels;
} mt_array_descriptor;

typedef struct {
    size_t width, height, depth;
    unsigned format, channels, flags;
} mt_array_3d_descriptor;

/* How the calls' parameters begin. */

typedef struct {
    const uint64_t *result;
    size_t size;
    union {
        uint64_t pool;
        const mt_placement *placement;
    };
} mt_allocate_parameters;

typedef struct {
    const uint64_t *result;
    const size_t *pitch;
    size_t width, height;
} mt_pitched_parameters;

typedef struct {
    const uint64_t *result;
    union {
        const void *description;
        uint64_t address;
        int device;
    };
    unsigned levels;
} mt_lookup_parameters;

typedef struct {
    uint64_t subject;
    size_t size, offset;
    uint64_t handle;
} mt_subject_parameters;

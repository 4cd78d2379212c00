/* Reaches the driver by cuGetProcAddress alone, as a statically linked runtime does.
 * Usage: driver_only SCENARIO [per-thread] */
#include "tests/programs/checked.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static cuuint64_t stream_flags;

static void *entry_point(const char *name) {
    CUresult (*get)(const char *, void **, int, cuuint64_t) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress");
    void *function;
    CHECK(get(name, &function, CUDA_VERSION, stream_flags));
    return function;
}

#define CU(name) ((__typeof__(name) *)entry_point(#name))

static CUcontext use_device(int device) {
    CUcontext context;
    CHECK(CU(cuInit)(0));
    CHECK(CU(cuDevicePrimaryCtxRetain)(&context, device));
    CHECK(CU(cuCtxSetCurrent)(context));
    return context;
}

static CUmemGenericAllocationHandle create(size_t size, int location) {
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location.type = (CUmemLocationType)location};
    CUmemGenericAllocationHandle handle;
    CHECK(CU(cuMemCreate)(&handle, size, &where, 0));
    return handle;
}

static CUdeviceptr reserve(void) {
    CUdeviceptr start;
    CHECK(CU(cuMemAddressReserve)(&start, 1024 * MIB, 0, 0, 0));
    return start;
}

static void kinds(void) {
    use_device(0);
    CUdeviceptr plain, pitched, managed, pooled, from_own_pool;
    size_t pitch;
    CHECK(CU(cuMemAlloc)(&plain, 2 * MIB)); /* the site */
    CHECK(CU(cuMemAllocPitch)(&pitched, &pitch, 1000, 4096, 4));
    CHECK(CU(cuMemAllocManaged)(&managed, 8 * MIB, CU_MEM_ATTACH_GLOBAL));
    CUarray flat, solid;
    CUmipmappedArray pyramid;
    CHECK(CU(cuArrayCreate)(&flat, &(CUDA_ARRAY_DESCRIPTOR){1024, 1024, CU_AD_FORMAT_FLOAT, 4}));
    CHECK(CU(cuArray3DCreate)(&solid, &(CUDA_ARRAY3D_DESCRIPTOR){256, 256, 256, CU_AD_FORMAT_HALF, 1, 0}));
    CHECK(CU(cuMipmappedArrayCreate)(
        &pyramid, &(CUDA_ARRAY3D_DESCRIPTOR){4096, 4096, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0}, 2));
    CUmemoryPool pool;
    CHECK(CU(cuMemPoolCreate)(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                       .location.type = CU_MEM_LOCATION_TYPE_DEVICE}));
    CHECK(CU(cuMemAllocAsync)(&pooled, 128 * MIB, NULL));
    CHECK(CU(cuMemAllocFromPoolAsync)(&from_own_pool, 256 * MIB, pool, NULL));
    void *pinned, *flagged, *registered = aligned_alloc(MIB, 4 * MIB);
    CHECK(CU(cuMemAllocHost)(&pinned, MIB));
    CHECK(CU(cuMemHostAlloc)(&flagged, 2 * MIB, CU_MEMHOSTALLOC_PORTABLE));
    CHECK(CU(cuMemHostRegister)(registered, 4 * MIB, 0));

    CHECK(CU(cuMemFree)(plain));
    CHECK(CU(cuMemFree)(pitched));
    CHECK(CU(cuMemFree)(managed));
    CHECK(CU(cuArrayDestroy)(flat));
    CHECK(CU(cuArrayDestroy)(solid));
    CHECK(CU(cuMipmappedArrayDestroy)(pyramid));
    CHECK(CU(cuMemFreeAsync)(pooled, NULL));
    CHECK(CU(cuMemPoolDestroy)(pool));
    CHECK(CU(cuMemFree)(from_own_pool));
    checkpoint("host only");
    CHECK(CU(cuMemFreeHost)(pinned));
    CHECK(CU(cuMemFreeHost)(flagged));
    CHECK(CU(cuMemHostUnregister)(registered));
    free(registered);
}

static void nccl(void) {
    use_device(0);
    CUdeviceptr start = reserve();
    CUmemGenericAllocationHandle handle = create(64 * MIB, CU_MEM_LOCATION_TYPE_DEVICE), again;
    CHECK(CU(cuMemMap)(start, 64 * MIB, 0, handle, 0));
    CHECK(CU(cuMemRetainAllocationHandle)(&again, (void *)(start + MIB)));
    CHECK(CU(cuMemRelease)(again));
    CHECK(CU(cuMemUnmap)(start, 64 * MIB));
    checkpoint("unmapped");
    CHECK(CU(cuMemRelease)(again));
}

static void ggml(void) {
    use_device(0);
    CUdeviceptr start = reserve();
    size_t mapped = 0;
    for (size_t size = 2 * MIB; size <= 32 * MIB; mapped += size, size *= 2) {
        CUmemGenericAllocationHandle handle = create(size, CU_MEM_LOCATION_TYPE_DEVICE);
        CHECK(CU(cuMemMap)(start + mapped, size, 0, handle, 0));
        CHECK(CU(cuMemRelease)(handle));
    }
    checkpoint("released");
    CHECK(CU(cuMemUnmap)(start, mapped));
}

/* Memory mapped twice counts once. Memory on the host, or imported, is not the card's. */
static void aliases(void) {
    enum { HOST_NUMA = 3 };
    use_device(0);
    CUdeviceptr start = reserve();
    CUmemGenericAllocationHandle handle = create(16 * MIB, CU_MEM_LOCATION_TYPE_DEVICE), imported;
    int file;
    CHECK(CU(cuMemExportToShareableHandle)(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    CHECK(CU(cuMemImportFromShareableHandle)(&imported, (void *)(intptr_t)file,
                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    CHECK(CU(cuMemMap)(start, 16 * MIB, 0, handle, 0));
    CHECK(CU(cuMemMap)(start + 16 * MIB, 16 * MIB, 0, handle, 0));
    CHECK(CU(cuMemMap)(start + 32 * MIB, 16 * MIB, 0, imported, 0));
    create(8 * MIB, HOST_NUMA);
    CHECK(CU(cuMemRelease)(handle));
    CHECK(CU(cuMemUnmap)(start, 16 * MIB));
}

static void teardown(void) {
    use_device(0);
    CUdeviceptr address;
    void *pinned;
    CHECK(CU(cuMemAlloc)(&address, 2 * MIB));
    CHECK(CU(cuMemAllocHost)(&pinned, MIB));
    CHECK(CU(cuMemAllocAsync)(&address, 32 * MIB, NULL));
    create(8 * MIB, CU_MEM_LOCATION_TYPE_DEVICE);

    CUcontext second;
    CUresult (*create_context)(CUcontext *, unsigned, CUdevice) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2");
    CHECK(create_context(&second, 0, 0));
    CHECK(CU(cuMemAlloc)(&address, 4 * MIB));
    CHECK(CU(cuCtxDestroy)(second));
    checkpoint("destroyed");
    CHECK(CU(cuDevicePrimaryCtxReset)(0));
}

static void failures(void) {
    use_device(0);
    CUdeviceptr kept, address;
    CHECK(CU(cuMemAlloc)(&kept, 2 * MIB));
    EXPECT(CU(cuMemFree)(kept + 512), CUDA_ERROR_INVALID_VALUE);
    EXPECT(CU(cuMemFreeHost)((void *)kept), CUDA_ERROR_INVALID_VALUE);
    EXPECT(CU(cuMemAlloc)(NULL, 1000), CUDA_ERROR_INVALID_VALUE);
    EXPECT(CU(cuMemAlloc)(&address, MIB * MIB), CUDA_ERROR_OUT_OF_MEMORY); /* too much */
}

/* The child is forked before CUDA starts, and imports the parent's memory twice. */
static void ipc(void) {
    int ends[2], status;
    CUipcMemHandle handle;
    CUdeviceptr address;
    CHECK(pipe(ends));
    pid_t child = fork();
    use_device(0);
    if (child == 0) {
        EXPECT(read(ends[0], &handle, sizeof handle), sizeof handle);
        CHECK(CU(cuIpcOpenMemHandle)(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        CHECK(CU(cuIpcOpenMemHandle)(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        CHECK(CU(cuIpcCloseMemHandle)(address));
        checkpoint("open once");
        CHECK(CU(cuIpcCloseMemHandle)(address));
        return;
    }
    CHECK(CU(cuMemAlloc)(&address, 64 * MIB));
    CHECK(CU(cuIpcGetMemHandle)(&handle, address));
    EXPECT(write(ends[1], &handle, sizeof handle), sizeof handle);
    wait(&status);
    CHECK(status);
}

static void stray_context(void) {
    CUdeviceptr address;
    use_device(0);
    use_device(1);
    CHECK(CU(cuMemAlloc)(&address, 2 * MIB));
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"kinds", kinds},       {"nccl", nccl},         {"ggml", ggml}, {"aliases", aliases},
        {"teardown", teardown}, {"failures", failures}, {"ipc", ipc},   {"stray-context", stray_context}};
    stream_flags =
        argc > 2 ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}

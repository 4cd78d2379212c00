/* Each kind of memory through the shared runtime, in the sizes of driver_only.c. */
#include "tests/programs/checked.h"

#include <cuda_runtime_api.h>

int main(void) {
    void *plain, *pitched, *managed, *pooled, *from_own_pool;
    size_t pitch;
    CHECK(cudaMalloc(&plain, 2 * MIB)); /* the site */
    CHECK(cudaMallocPitch(&pitched, &pitch, 1000, 4096));
    CHECK(cudaMallocManaged(&managed, 8 * MIB, cudaMemAttachGlobal));
    cudaArray_t flat, solid;
    cudaMipmappedArray_t pyramid;
    const struct cudaChannelFormatDesc floats = {32, 32, 32, 32, cudaChannelFormatKindFloat},
                                       half = {16, 0, 0, 0, cudaChannelFormatKindFloat},
                                       bytes = {8, 8, 8, 8, cudaChannelFormatKindUnsigned};
    CHECK(cudaMallocArray(&flat, &floats, 1024, 1024, 0));
    CHECK(cudaMalloc3DArray(&solid, &half, (struct cudaExtent){256, 256, 256}, 0));
    CHECK(cudaMallocMipmappedArray(&pyramid, &bytes, (struct cudaExtent){4096, 4096, 0}, 2, 0));
    cudaMemPool_t pool;
    CHECK(cudaMemPoolCreate(&pool, &(struct cudaMemPoolProps){.allocType = cudaMemAllocationTypePinned,
                                                              .location.type = cudaMemLocationTypeDevice}));
    CHECK(cudaMallocAsync(&pooled, 128 * MIB, NULL));
    CHECK(cudaMallocFromPoolAsync(&from_own_pool, 256 * MIB, pool, NULL));
    void *pinned, *flagged, *registered = aligned_alloc(MIB, 4 * MIB);
    CHECK(cudaMallocHost(&pinned, MIB));
    CHECK(cudaHostAlloc(&flagged, 2 * MIB, cudaHostAllocPortable));
    CHECK(cudaHostRegister(registered, 4 * MIB, 0));

    CHECK(cudaFree(plain));
    CHECK(cudaFree(pitched));
    CHECK(cudaFree(managed));
    CHECK(cudaFreeArray(flat));
    CHECK(cudaFreeArray(solid));
    CHECK(cudaFreeMipmappedArray(pyramid));
    CHECK(cudaFreeAsync(pooled, NULL));
    CHECK(cudaMemPoolDestroy(pool));
    CHECK(cudaFree(from_own_pool));
    checkpoint("host only");
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaFreeHost(flagged));
    CHECK(cudaHostUnregister(registered));
    free(registered);

    struct cudaPitchedPtr volume;
    CHECK(cudaMalloc3D(&volume, (struct cudaExtent){1000, 64, 32}));
    checkpoint("volume");
    CHECK(cudaDeviceReset());
    return 0;
}

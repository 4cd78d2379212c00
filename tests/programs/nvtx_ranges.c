/* A solver with phases of its own, marked in each of the ways that NVTX has. */
#include "tests/programs/checked.h"

#include <cuda_runtime_api.h>
#include <pthread.h>

static void *allocate(size_t size) {
    void *address;
    CHECK(cudaMalloc(&address, size));
    return address;
}

static void *work_elsewhere(void *unused) {
    nvtxRangePop(); /* This thread has pushed nothing. */
    allocate(16 * MIB);
    return unused;
}

static void run_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work_elsewhere, NULL);
    pthread_join(thread, NULL);
}

int main(void) {
    checkpoint("over before CUDA starts");
    printf("%d\n", nvtxRangePushA("load"));
    allocate(2 * MIB);
    printf("%d\n", nvtxRangePop());

    nvtxDomainHandle_t own = nvtxDomainCreateA("solver"), library = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    event.message.registered = nvtxDomainRegisterStringA(own, "solve");
    for (size_t round = 1; round <= 3; round++) {
        nvtxDomainRangePushEx(own, &event);
        nvtxDomainRangePushEx(library, &event);
        allocate(4 * MIB);
        nvtxRangePushW(L"scratch \u00e9\u4e2d\U0001F600\033[31m");
        CHECK(cudaFree(allocate(round * 32 * MIB)));
        nvtxRangePop();
        nvtxDomainRangePop(library);
        nvtxDomainRangePop(own);
    }

    nvtxRangePushA("this thread only");
    run_thread();
    nvtxRangeId_t started = nvtxRangeStartA("forward");
    nvtxRangePop();
    run_thread();
    nvtxRangeEnd(started);
    return 0;
}

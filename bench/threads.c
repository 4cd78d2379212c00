/* Reports tensors from several threads as fast as it can, as PyTorch's allocators for as many GPUs would.
 * Usage, with memtrace preloaded: threads COUNT. Prints nanoseconds an allocation, and sleeps in a million.
 */
#include "base/clock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { ALLOCATIONS = 2000000, MOST_THREADS = 64, CUDA = 1 };

static void (*report)(uintptr_t address, int64_t size, size_t allocated, size_t reserved, uint16_t device);
static _Atomic long sleeps;

static void *allocate(void *number) {
    uintptr_t index = (uintptr_t)number, address = (index + 1) << 30;
    for (int i = 0; i < ALLOCATIONS; i++) {
        report(address, 512, 512, 1 << 20, (uint16_t)(index << 8 | CUDA));
        report(address, -512, 0, 1 << 20, (uint16_t)(index << 8 | CUDA));
    }
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    sleeps += usage.ru_nvcsw;
    return NULL;
}

int main(int argc, char **argv) {
    uintptr_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    report = dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
    if (!report || count == 0 || count > MOST_THREADS)
        return 2;
    pthread_t threads[MOST_THREADS];
    uint64_t start = mt_microseconds();
    for (uintptr_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, allocate, (void *)i);
    for (uintptr_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    double all = (double)count * ALLOCATIONS;
    printf("%f %f\n", (double)(mt_microseconds() - start) * 1e3 / all, (double)sleeps * 1e6 / all);
    return 0;
}

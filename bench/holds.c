/* Reports tensors at a steady pace, as PyTorch's allocator would under its lock, and times each report.
 * Usage, with memtrace preloaded: holds COUNT NANOSECONDS_APART. Prints the mean and the longest, in
 * nanoseconds. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CUDA = 1, WARM_UP = 1000 };

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
    void (*report)(uintptr_t address, int64_t size, size_t allocated, size_t reserved, uint16_t device) =
        dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
    if (!report || argc != 3)
        return 2;
    int64_t count = strtoll(argv[1], NULL, 10), apart = strtoll(argv[2], NULL, 10), total = 0, longest = 0;
    for (int64_t i = -WARM_UP; i < count; i++) {
        /* Scattered, so that compression does not keep the trace from reaching its limit. */
        uintptr_t address = (UINT64_C(1) << 40) + ((uint64_t)(i * i) * 0x9e3779b97f4a7c15 >> 27 << 9);
        int64_t start = now();
        report(address, 1 << 20, 1 << 20, 1 << 30, CUDA);
        report(address, -(1 << 20), 0, 1 << 30, CUDA);
        int64_t taken = i < 0 ? 0 : now() - start;
        total += taken;
        longest = taken > longest ? taken : longest;
        while (now() < start + apart)
            continue;
    }
    printf("%f %ld\n", (double)total / (double)count, longest);
    return 0;
}

/* The processor's own counter, which is cheaper to read than any clock. Its rate is unknown, and it may
 * differ between cores. */
#pragma once

#include <stdint.h>

static inline uint64_t mt_ticks(void) {
#ifdef __aarch64__
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return __builtin_ia32_rdtsc();
#endif
}

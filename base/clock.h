#pragma once

#include <stdint.h>
#include <time.h>

/* On a clock that nobody sets. */
static inline uint64_t mt_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

#pragma once

#include <stdint.h>
#include <time.h>

/* In microseconds. */
static inline int64_t mt_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The rest use the monotonic clock, which never jumps. */
static inline uint64_t mt_microseconds(void) {
    return (uint64_t)mt_clock(CLOCK_MONOTONIC);
}

static inline int64_t mt_milliseconds(void) {
    return mt_clock(CLOCK_MONOTONIC) / 1000;
}

static inline struct timespec mt_deadline_after(int64_t microseconds) {
    int64_t time = mt_clock(CLOCK_MONOTONIC) + microseconds;
    return (struct timespec){time / 1000000, time % 1000000 * 1000};
}

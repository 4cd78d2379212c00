/* The monotonic clock, read about once a millisecond and carried forward by the processor's ticks. It is
 * mostly right to a few microseconds, and never further ahead than that millisecond. Not thread-safe. */
#pragma once

#include "base/clock.h"
#include "interpose/arch/ticks.h"

#include <stdbool.h>

enum { MT_CLOCK_PERIOD = 1000, MT_LONGEST_CLOCK_PERIOD = 1000000, MT_RATE_BITS = 32 };

/* Start it zeroed. */
typedef struct {
    uint64_t microseconds, ticks; /* at the last reading */
    uint64_t rate, period;        /* microseconds in a tick, as a fixed-point number; ticks until the next */
} mt_quick_clock;

__attribute__((noinline, unused)) static uint64_t mt_read_quick_clock_anew(mt_quick_clock *clock) {
    uint64_t now = mt_microseconds(), ticks = mt_ticks(), passed = now - clock->microseconds;
    if (passed < MT_CLOCK_PERIOD / 2) /* Too short to give a rate. */
        return now;
    bool has_rate = passed < MT_LONGEST_CLOCK_PERIOD && ticks > clock->ticks;
    uint64_t rate = has_rate ? (passed << MT_RATE_BITS) / (ticks - clock->ticks) : 0;
    *clock =
        (mt_quick_clock){now, ticks, rate, rate ? ((uint64_t)MT_CLOCK_PERIOD << MT_RATE_BITS) / rate : 0};
    return now;
}

static inline uint64_t mt_read_quick_clock(mt_quick_clock *clock) {
    uint64_t ticks = mt_ticks() - clock->ticks;
    return ticks < clock->period ? clock->microseconds + (ticks * clock->rate >> MT_RATE_BITS)
                                 : mt_read_quick_clock_anew(clock);
}

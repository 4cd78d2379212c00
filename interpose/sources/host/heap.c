/* How much of the memory that tensors have freed malloc still keeps. */
#include "interpose/runtime/loader.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/host/budget.h"

#include <stdatomic.h>

enum { LEAST_FREED = 4 << 20, SHORTEST_INTERVAL = 5000 }; /* between two measures of the heap */

/* struct mallinfo2, which is newer than some of the C libraries that we run on. */
typedef struct {
    size_t before[8], free_bytes, at_top;
} heap_counts;

/* Records what glibc's malloc keeps of freed memory. It may be gigabytes, since the hole that an aligned
 * block leaves is too small for the next one of that size, and it would otherwise pass for a leak of Python
 * objects. */
static void measure_heap(void) {
    static mt_budget budget = {.one_in = 500, .most_credit = 50000};
    static int64_t measured_at;
    int64_t now = mt_clock(CLOCK_MONOTONIC);
    if (now - measured_at < SHORTEST_INTERVAL || !mt_can_afford(&budget, 0, now))
        return;
    static heap_counts (*count)(void);
    if (!measured_at)
        count = mt_loaded_symbol("libc.so.6", "mallinfo2");
    measured_at = now;
    if (!count)
        return;
    int64_t began = mt_clock(CLOCK_THREAD_CPUTIME_ID);
    mt_emit(&(mt_record){.type = MT_HOST_HEAP, .heap = {count().free_bytes}});
    mt_spend(&budget, mt_clock(CLOCK_THREAD_CPUTIME_ID) - began);
}

static void on_return_to_heap(uint64_t size) {
    static _Atomic uint64_t freed;
    static atomic_flag is_measuring = ATOMIC_FLAG_INIT;
    if (atomic_fetch_add(&freed, size) + size < LEAST_FREED || atomic_flag_test_and_set(&is_measuring))
        return;
    freed = 0;
    measure_heap();
    atomic_flag_clear(&is_measuring);
}
MT_LISTEN(returned_to_heap, on_return_to_heap);

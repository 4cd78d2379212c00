/* The recorder alone, from many threads at once and past its cap, for TSan. Usage: recorder_threads TRACE
 *
 * Threads hand blocks to one another, so a free that overtook its allocation would leave that block live. */
#include "base/size.h"
#include "interpose/runtime/recorder.h"
#include "interpose/stack/fingerprint.h"
#include "report/index/index.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 6, ROUNDS = 90000, BLOCK_SIZE = 512 };

static _Atomic uint64_t blocks, handed_over;

static void *churn(void *unused) {
    static _Thread_local mt_cache contexts;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        MT_GUARD(guard);
        if (!guard.entered)
            break;
        const void *frame = __builtin_frame_address(0);
        if (round % 1000 == 0 && !mt_recognise_stack(frame, NULL))
            mt_fingerprint_stack(frame, mt_thread_number());
        const mt_record context = {MT_CONTEXT,
                                   .context = {.thread = round / 100, .flags = MT_CONTEXT_ALLOCATOR}};
        /* Scattered, so that compression does not keep the trace under its cap. */
        uint64_t number = ++blocks,
                 address = (number * number * 0x9e3779b97f4a7c15 >> 49 << 20 | number) * BLOCK_SIZE;
        mt_emit(&(mt_record){MT_BLOCK_ALLOC, .alloc = {address, BLOCK_SIZE,
                                                       .context = mt_define_cached(&contexts, &context)}});
        address = atomic_exchange(&handed_over, address);
        if (address)
            mt_emit(&(mt_record){MT_BLOCK_FREE, .free.address = address});
    }
    return unused;
}

static bool record(const char *path) {
    if (!mt_recorder_open(path, MT_ONLY_TRACE))
        return false;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return mt_recorder_close(0);
}

int main(int argc, char **argv) {
    setenv(MT_MAX_SIZE_VARIABLE, "8MiB", 0); /* The least at which the job goes on while it is abridged. */
    if (argc != 2 || !record(argv[1]))
        return 2;
    mt_index *index = mt_new_index(argv[1]);
    bool is_read = mt_advance_index(index) == MT_READ_OK;
    const mt_totals totals = mt_facts_of(index, 0)->last;
    uint64_t gaps = index->gaps.count;
    bool is_right = is_read && gaps > 0 && totals.allocated == BLOCK_SIZE &&
                    totals.allocations == (uint64_t)THREADS * ROUNDS;
    mt_index_free(index);
    printf("%lu allocations, %ld bytes live, %lu gaps\n", totals.allocations, totals.allocated, gaps);
    return !is_right;
}

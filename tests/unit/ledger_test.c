/* Threads make random calls on a model of the driver, and enter each in the ledger a little later. The
 * model hands out its lowest free address or handle, so that one thread is often given what another has
 * freed and not yet entered. */
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/recorder.h"
#include "tests/unit/scratch.h"
#include "trace/live.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>

TestSuite(ledger, .fini = remove_scratch);

enum { THREADS = 4, ROUNDS = 200, CALLS = 100, SLOTS = 24, PAGE = 2 << 20, LONGEST_UNMAP = 4 };

#define HEAP UINT64_C(0x7f0000000000)
#define RESERVED UINT64_C(0x7e0000000000)

/* A thread's number, from 1, is also its context. A slot with no owner is free. */
typedef struct {
    uint64_t owner, size;
    mt_cuda_memory memory;
    int handles, mappings;
} memory_slot;

static struct {
    pthread_mutex_t lock;
    memory_slot plain[SLOTS], physical[SLOTS];
    memory_slot *pages[SLOTS];
} model = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pthread_barrier_t pause_point;
static uint32_t context_id;

static memory_slot *take_lowest(memory_slot *slots, uint64_t thread, mt_cuda_call *call,
                                mt_cuda_memory memory) {
    memory_slot *slot = slots;
    while (slot < slots + SLOTS && slot->owner)
        slot++;
    if (slot == slots + SLOTS)
        return NULL;
    *slot = (memory_slot){thread, call->size = 1 + next_random() % PAGE, call->memory = memory, .handles = 1};
    return slot;
}

static uint64_t handle_of(const memory_slot *slot) {
    return 1 + (uint64_t)(slot - model.physical);
}

static bool drop(memory_slot *slot, int *count) {
    --*count;
    if (slot->handles == 0 && slot->mappings == 0)
        slot->owner = 0;
    return true;
}

static bool is_mapped_by(size_t page, uint64_t thread) {
    return page < SLOTS && model.pages[page] && model.pages[page]->owner == thread;
}

static bool map(memory_slot *slot, mt_cuda_call *call) {
    size_t page = 0;
    while (page < SLOTS && model.pages[page])
        page++;
    if (page == SLOTS)
        return false;
    (model.pages[page] = slot)->mappings++;
    *call = (mt_cuda_call){
        .action = MT_CALL_MAP, .address = RESERVED + page * PAGE, .size = PAGE, .handle = handle_of(slot)};
    return true;
}

static bool unmap(size_t page, uint64_t thread, mt_cuda_call *call) {
    call->address = RESERVED + page * PAGE;
    for (uint64_t left = 1 + next_random() % LONGEST_UNMAP; left > 0 && is_mapped_by(page, thread);
         left--, page++) {
        drop(model.pages[page], &model.pages[page]->mappings);
        model.pages[page] = NULL;
        call->size += PAGE;
    }
    return call->size > 0;
}

/* False if the call that was drawn would fail. */
static bool call_model(uint64_t thread, mt_cuda_call *call) {
    size_t index = next_random() % SLOTS;
    memory_slot *slot;
    switch (call->action) {
    case MT_CALL_ALLOCATE:
        slot = take_lowest(model.plain, thread, call, (mt_cuda_memory)(next_random() % MT_IN_OTHER_PROCESS));
        call->address = slot ? HEAP + (uint64_t)(slot - model.plain) * PAGE : 0;
        return slot;
    case MT_CALL_FREE:
        call->address = HEAP + index * PAGE;
        return model.plain[index].owner == thread && drop(&model.plain[index], &model.plain[index].handles);
    case MT_CALL_CREATE:
        slot = take_lowest(model.physical, thread, call, index % 4 ? MT_IN_DEVICE : MT_IN_HOST);
        call->handle = slot ? handle_of(slot) : 0;
        return slot;
    case MT_CALL_RETAIN:
        if (!is_mapped_by(index, thread) || model.pages[index]->handles > 1)
            return false;
        call->address = RESERVED + index * PAGE + next_random() % PAGE;
        call->handle = handle_of(model.pages[index]);
        return ++model.pages[index]->handles;
    case MT_CALL_RELEASE:
    case MT_CALL_MAP:
        slot = &model.physical[index];
        call->handle = handle_of(slot);
        return slot->owner == thread && slot->handles > 0 &&
               (call->action == MT_CALL_MAP ? map(slot, call) : drop(slot, &slot->handles));
    case MT_CALL_UNMAP:
        return unmap(index, thread, call);
    case MT_CALL_CLOSE_CONTEXT:
        for (slot = model.plain; index == 0 && slot < model.plain + SLOTS; slot++)
            if (slot->owner == thread && slot->memory != MT_IN_POOL)
                slot->owner = 0;
        return index == 0;
    default:
        return false;
    }
}

static void make_call(uint64_t thread) {
    uint64_t ticket = mt_ledger_ticket();
    pthread_mutex_lock(&model.lock);
    mt_cuda_call call = {.action = (mt_cuda_action)(next_random() % (MT_CALL_CLOSE_CONTEXT + 1)),
                         .context = thread};
    bool succeeded = call_model(thread, &call), dawdles = next_random() % 2;
    pthread_mutex_unlock(&model.lock);
    if (succeeded && dawdles)
        sched_yield();
    if (succeeded)
        mt_ledger_enter(&call, ticket, (mt_origin){.context = context_id});
}

static void *make_calls(void *thread) {
    MT_GUARD(guard);
    for (int round = 0; guard.entered && round < ROUNDS; round++) {
        for (int i = 0; i < CALLS; i++)
            make_call((uintptr_t)thread);
        pthread_barrier_wait(&pause_point);
        pthread_barrier_wait(&pause_point);
    }
    return NULL;
}

static uint64_t model_bytes(mt_cuda_memory memory) {
    uint64_t total = 0;
    for (size_t i = 0; i < SLOTS; i++)
        total += (model.plain[i].owner && model.plain[i].memory == memory ? model.plain[i].size : 0) +
                 (model.physical[i].owner && model.physical[i].memory == memory ? model.physical[i].size : 0);
    return total;
}

typedef struct {
    uint64_t resident, managed, pinned;
} expectation;

static void assert_trace_gives(const expectation expected[ROUNDS]) {
    mt_trace trace;
    cr_assert_eq(mt_trace_open(scratch_path(), 0, &trace), MT_READ_OK);
    static mt_live_set live;
    static mt_cursor cursor;
    live.trace = &trace;
    int round = 0;
    uint64_t pinned = 0;
    for (mt_record event; mt_next_event(trace.reader, &cursor, &event);) {
        mt_effect effect = mt_apply_event(&live, &event);
        if (effect.block && effect.space == MT_CUDA_ALLOCATIONS)
            pinned += effect.kind == MT_BORN ? effect.block->size : -effect.block->size;
        if (event.type != MT_MARK)
            continue;
        cr_assert_eq((uint64_t)live.totals[0].allocated, expected[round].resident + expected[round].managed,
                     "round %d", round);
        cr_assert_eq(pinned, expected[round].pinned, "round %d", round);
        round++;
    }
    cr_assert_eq(round, ROUNDS);
    cr_assert_gt(live.totals[0].allocations, ROUNDS, "the model must have been busy");
    cr_assert_eq(cursor.status, MT_READ_OK);
    mt_cursor_free(&cursor);
    mt_live_set_free(&live);
    mt_trace_close(&trace);
}

Test(ledger, agrees_with_a_model_of_the_driver_whenever_all_threads_pause) {
    cr_assert(mt_recorder_open(scratch_path(), MT_ONLY_TRACE));
    context_id = mt_define(&(mt_record){.type = MT_CONTEXT});
    pthread_barrier_init(&pause_point, NULL, THREADS + 1);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, make_calls, (void *)(i + 1)), 0);

    static expectation expected[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&pause_point);
        expected[round] =
            (expectation){model_bytes(MT_IN_DEVICE) + model_bytes(MT_IN_ARRAY) + model_bytes(MT_IN_POOL),
                          model_bytes(MT_IN_MANAGED), model_bytes(MT_IN_HOST)};
        cr_assert_eq(mt_ledger_resident(0), expected[round].resident, "round %d", round);
        mt_emit_mark(MT_MARK_LABELS);
        pthread_barrier_wait(&pause_point);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert(mt_recorder_close(0));
    assert_trace_gives(expected);
}

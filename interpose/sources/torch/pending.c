#include "interpose/sources/torch/pending.h"

#include "base/map.h"
#include "base/scope.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/streams.h"

enum { MOST_STREAMS = 8 };

typedef struct {
    uint64_t event, address;
} awaited_event;

typedef struct {
    uint64_t address, events;
} pending_block;

/* The allocator's library records events for autograd and torch.Event too. Those of a free are the ones that
 * were recorded within the same call into that library. */
static MT_THREAD_LOCAL struct {
    uintptr_t caller;
    size_t count;
    uint64_t events[MOST_STREAMS];
} recorded;

/* Lock order: this lock, then the recorder's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map events, blocks;
static _Atomic size_t awaited;

static void on_event_recorded(uint64_t event, const void *caller) {
    if (mt_is_asleep || !mt_is_allocators_code(caller) || !mt_may_touch_gpu())
        return;
    MT_GUARD(guard);
    uintptr_t outer = guard.entered ? mt_caller_of_allocator() : 0;
    recorded.count = outer == recorded.caller ? recorded.count : 0;
    recorded.caller = outer;
    if (outer && recorded.count < MOST_STREAMS)
        recorded.events[recorded.count++] = event;
}
MT_LISTEN(event_recorded, on_event_recorded);

static void await_events(uint64_t address, uint64_t size, size_t count) {
    MT_LOCK(&lock);
    pending_block *block = mt_map_enter_densely(&blocks, address, sizeof *block);
    if (!block)
        return;
    block->events = 0;
    for (size_t i = 0; i < count; i++) {
        awaited_event *entry = mt_map_enter_densely(&events, recorded.events[i], sizeof *entry);
        if (entry)
            entry->address = address;
        block->events += entry != NULL;
    }
    awaited = events.count;
    if (block->events > 0)
        mt_emit(&(mt_record){.type = MT_PENDING, .pending = {address, size}});
}

MT_QUICK bool mt_may_be_pending(void) {
    return recorded.count > 0;
}

void mt_record_if_pending(uint64_t address, uint64_t size) {
    size_t count = recorded.count;
    if (count == 0)
        return;
    recorded.count = 0;
    if (mt_caller_of_allocator() == recorded.caller)
        await_events(address, size, count);
}

/* For the hooks on CUDA's events, after a call has succeeded. Call outside a guard. */
static void on_event_complete(uint64_t event) {
    if (awaited == 0 || !mt_may_touch_gpu())
        return;
    MT_GUARD(guard);
    MT_LOCK(&lock);
    awaited_event *entry = mt_map_find(&events, event, sizeof *entry);
    if (!entry)
        return;
    pending_block *block = mt_map_find(&blocks, entry->address, sizeof *block);
    mt_map_remove(&events, entry, sizeof *entry);
    awaited = events.count;
    if (!block || --block->events > 0)
        return;
    if (guard.entered)
        mt_emit(&(mt_record){.type = MT_PENDING_END, .pending = {.address = block->address}});
    mt_map_remove(&blocks, block, sizeof *block);
}
MT_LISTEN(event_complete, on_event_complete);

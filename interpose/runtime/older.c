#include "interpose/runtime/older.h"

#include "base/list.h"
#include "base/scope.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"

#include <pthread.h>
#include <string.h>

/* Lock order: this lock, then the recorder's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_restating;
static mt_cache newer;
static bool has_newer[MT_MAX_DEVICES];

void mt_begin_restating(void) {
    MT_LOCK(&lock);
    memset(has_newer, 0, sizeof has_newer);
    is_restating = true;
    mt_disturbances++;
}

bool mt_is_restating(void) {
    return is_restating;
}

void mt_note_newer_block(unsigned device, uint64_t address) {
    if (!is_restating)
        return;
    MT_LOCK(&lock);
    has_newer[device] = true;
    if (is_restating && !mt_cache_add(&newer, &address, sizeof address, (mt_cached){0}))
        mt_count_loss();
}

static uint32_t older_context(unsigned device, uint64_t flags) {
    return mt_define(
        &(mt_record){.type = MT_CONTEXT, .context = {device, .flags = flags | MT_CONTEXT_BEFORE_ATTACH}});
}

static void enter(mt_cuda_action action, mt_cuda_call call, mt_origin origin) {
    call.action = action;
    mt_ledger_enter(&call, mt_ledger_ticket(), origin);
}

/* The segment goes into the ledger, so that its free is recognised later. */
void mt_restate_segment(mt_segment_owner owner, uint64_t address, uint64_t size, uint64_t mapping_size) {
    if (!is_restating)
        return;
    unsigned device = (unsigned)owner.device;
    mt_origin origin = {older_context(device, 0),
                        .owner = mt_define(&(mt_record){.type = MT_OWNER, .owner = owner})};
    if (!mapping_size)
        enter(MT_CALL_ALLOCATE,
              (mt_cuda_call){.memory = MT_IN_DEVICE, .device = device, .address = address, .size = size},
              origin);
    for (uint64_t at = address; mapping_size && at < address + size; at += mapping_size) {
        /* The real handle is unknown. An inverted address cannot collide with a real one. */
        mt_cuda_call call = {.memory = MT_IN_DEVICE,
                             .device = device,
                             .address = at,
                             .handle = ~at,
                             .size = mt_smaller(address + size - at, mapping_size)};
        enter(MT_CALL_CREATE, call, origin);
        enter(MT_CALL_MAP, call, origin);
        enter(MT_CALL_RELEASE, call, origin);
    }
}

void mt_restate_reserved(unsigned device, uint64_t bytes) {
    mt_describe_device(device);
    MT_LOCK(&lock);
    if (is_restating && !has_newer[device])
        mt_emit(&(mt_record){.type = MT_RESERVED, .reserved = {device, bytes}});
}

void mt_restate_block(unsigned device, uint64_t address, uint64_t size) {
    uint32_t context = older_context(device, MT_CONTEXT_ALLOCATOR);
    MT_LOCK(&lock);
    if (is_restating && !mt_cache_find(&newer, &address, sizeof address))
        mt_emit(&(mt_record){.type = MT_BLOCK_ALLOC, .alloc = {address, size, context, .restated = true}});
}

void mt_end_restating(bool is_complete) {
    MT_GUARD(guard);
    MT_LOCK(&lock);
    if (is_restating && guard.entered) {
        if (is_complete)
            mt_set_property("attached", MT_OLDER_LISTED);
        mt_emit_mark(MT_MARK_ATTACHED);
    }
    is_restating = false;
    mt_cache_clear(&newer);
}

#include "interpose/sources/torch/pluggable.h"

#include "base/map.h"
#include "base/scope.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/peaks.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/sources/torch/shapes.h"
#include "interpose/sources/torch/sleep.h"
#include "interpose/stack/context.h"

#include <pthread.h>

#define RAW_DELETE "_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator10raw_deleteEPv"
#define CURRENT_ALLOCATOR "_ZN3c104cuda20CUDACachingAllocator9allocatorE"

typedef struct {
    uint64_t address, size;
    unsigned device;
    bool is_direct; /* the memory under it was not seen, so the ledger has the block in its place */
} block;

typedef struct {
    mt_word allocator;
    block asked; /* its address is 0 until it is granted */
} request;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map blocks;
static uint64_t totals[MT_MAX_DEVICES];
static _Atomic bool is_named; /* in the trace's properties */

static bool serves_tensors(mt_word allocator) {
    static const _Atomic mt_word *_Atomic current;
    if (!current)
        current = mt_loaded_symbol(MT_LIBC10_CUDA, CURRENT_ALLOCATOR);
    return current && *current == allocator;
}

/* Returns the device's new total. */
static uint64_t remember(block added) {
    MT_LOCK(&lock);
    block *slot = mt_map_enter_densely(&blocks, added.address, sizeof *slot);
    if (slot) {
        totals[slot->device] -= slot->size;
        *slot = added;
        totals[added.device] += added.size;
    } else {
        mt_count_loss();
    }
    return totals[added.device];
}

static bool take(uint64_t address, block *taken) {
    MT_LOCK(&lock);
    block *slot = mt_map_find(&blocks, address, sizeof *slot);
    if (slot) {
        *taken = *slot;
        totals[slot->device] -= slot->size;
        mt_map_remove(&blocks, slot, sizeof *slot);
    }
    return slot != NULL;
}

static void record_tensor(block added) {
    /* The allocator may carve tensors from a pool that it took from CUDA long before, as RMM does. */
    mt_segment_state under = mt_ledger_adopt(added.address, added.size, 0);
    if (under == MT_NOT_YET_SEGMENT)
        mt_ledger_adopt(added.address, added.size, mt_capture_context(MT_FOUND_SEGMENT, added.device));
    added.is_direct = under == MT_NOT_IN_LEDGER;
    const mt_origin origin = {mt_capture_context(MT_ASKED_OF_ALLOCATOR, added.device), mt_current_shape(),
                              .is_tensor = true};
    if (added.is_direct)
        mt_ledger_enter(&(mt_cuda_call){.action = MT_CALL_ALLOCATE,
                                        .device = added.device,
                                        .address = added.address,
                                        .size = added.size},
                        0, origin);
    else
        mt_emit(&(mt_record){.type = MT_BLOCK_ALLOC,
                             .alloc = {added.address, added.size, origin.context, .shape = origin.shape}});
    uint64_t total = remember(added);
    mt_note_total(MT_LEVEL_TENSORS, added.device, total);
    mt_on_allocated_total(added.device, total);
    MT_NOTIFY(uses_device, added.device);
}

static void record_refusal(block asked) {
    MT_NOTIFY(wants_gpu_sample, asked.device);
    uint32_t context = mt_capture_context(MT_ASKED_OF_ALLOCATOR, asked.device);
    mt_emit(&(mt_record){.type = MT_OOM, .oom = {asked.size, context, .shape = mt_current_shape()}});
    MT_NOTIFY(out_of_memory, true);
}

/* An allocator refuses by returning NULL or by throwing, and this runs after either. */
static void finish(const request *call) {
    const block asked = call->asked;
    if (mt_is_asleep || asked.size == 0 || asked.device >= MT_HOST_DEVICE || !mt_may_touch_gpu())
        return;
    MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_connect_torch_on_gpu();
    mt_describe_device(asked.device);
    bool is_for_tensor = serves_tensors(call->allocator);
    if (!is_named) {
        is_named = true;
        mt_set_property(MT_PLUGGED_INTO, is_for_tensor ? MT_PLUGGED_INTO_PYTORCH : MT_PLUGGED_INTO_POOL);
    }
    if (is_for_tensor)
        (asked.address ? record_tensor : record_refusal)(asked);
    else if (asked.address)
        mt_add_pool_segment(asked.device, asked.address, asked.size);
}

MT_EXPORT_AS(MT_PLUGGABLE_MALLOC,
             uint64_t hook_pluggable_malloc(mt_word allocator, size_t size, int8_t device, mt_word stream)) {
    __typeof__(hook_pluggable_malloc) *real = MT_SOLE_ORIGINAL(MT_PLUGGABLE_MALLOC);
    request call __attribute__((cleanup(finish))) = {allocator, {.size = size, .device = (uint8_t)device}};
    call.asked.address = real(allocator, size, device, stream);
    return call.asked.address;
}

static void record_free(uint64_t address) {
    MT_GUARD(guard);
    block freed;
    if (!guard.entered)
        return;
    if (!take(address, &freed))
        mt_remove_pool_segment(address);
    else if (freed.is_direct)
        mt_ledger_enter(&(mt_cuda_call){.action = MT_CALL_FREE, .address = address}, mt_ledger_ticket(),
                        (mt_origin){0});
    else
        mt_emit(&(mt_record){.type = MT_BLOCK_FREE, .free = {address, mt_this_thread.is_collecting}});
}

/* The free is recorded first, since the address may be given out again at once. */
MT_EXPORT_AS(RAW_DELETE, void hook_pluggable_free(mt_word allocator, uint64_t address)) {
    __typeof__(hook_pluggable_free) *real = MT_SOLE_ORIGINAL(RAW_DELETE);
    if (!mt_is_asleep && address && mt_may_touch_gpu())
        record_free(address);
    real(allocator, address);
}

static void forget_pluggable_blocks(void) {
    MT_LOCK(&lock);
    free(blocks.slots);
    blocks = (mt_map){0};
    memset(totals, 0, sizeof totals);
    is_named = false;
}
MT_LISTEN(attach_prepares, forget_pluggable_blocks);

#include "interpose/sources/torch/streams.h"

#include "base/map.h"
#include "base/scope.h"
#include "interpose/runtime/ledger.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/private_pools.h"
#include "interpose/stack/context.h"
#include "interpose/stack/native.h"

/* c10::cuda::CUDAStream, which is returned in two registers. */
typedef struct {
    int8_t type, device;
    int64_t id;
} c10_stream;

/* Where the job last got a stream. PyTorch hands out the same few dozen in turn. */
typedef struct {
    uint64_t key, round;
    uint32_t maker;
} made_stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static mt_map made;
static c10_stream (*_Atomic current_stream)(int8_t device);
static mt_word (*_Atomic handle_of)(const c10_stream *stream);
static _Atomic uintptr_t code_start, code_end;

void mt_connect_streams(void) {
    current_stream = mt_loaded_symbol(MT_LIBC10_CUDA, "_ZN3c104cuda20getCurrentCUDAStreamEa");
    handle_of =
        current_stream ? mt_loaded_symbol(MT_LIBC10_CUDA, "_ZNK3c104cuda10CUDAStream6streamEv") : NULL;
    mt_loaded_object library;
    if (!handle_of || !mt_object_at((uintptr_t)handle_of, &library))
        return;
    code_start = library.start;
    code_end = library.end;
}

bool mt_is_allocators_code(const void *code) {
    return (uintptr_t)code >= code_start && (uintptr_t)code < code_end;
}

uintptr_t mt_caller_of_allocator(void) {
    return code_end ? mt_caller_of_code(code_start, code_end) : 0;
}

mt_word mt_current_stream(unsigned device) {
    if (!code_end)
        return 0;
    c10_stream stream = current_stream((int8_t)device);
    return handle_of(&stream);
}

static uint64_t key_of(c10_stream stream) {
    return ((uint64_t)stream.id << 8 | (uint8_t)stream.device) + 1;
}

static made_stream origin_of(c10_stream stream) {
    MT_LOCK(&lock);
    const made_stream *found = mt_map_find(&made, key_of(stream), sizeof *found);
    return found ? *found : (made_stream){0};
}

uint32_t mt_capture_owner(unsigned device) {
    if (!mt_caller_of_allocator())
        return 0;
    c10_stream stream = current_stream((int8_t)device);
    made_stream origin = origin_of(stream);
    mt_private_pool pool = mt_pool_of_request(device);
    return mt_define(&(mt_record){.type = MT_OWNER,
                                  .owner = {device,
                                            handle_of(&stream),
                                            origin.maker,
                                            origin.round,
                                            {pool.id[0], pool.id[1]},
                                            pool.id[0] || pool.id[1] ? pool.maker : 0}});
}
MT_LISTEN(segment_owner, mt_capture_owner);

static void note_new_stream(c10_stream stream) {
    if (mt_is_asleep || !mt_may_touch_gpu() || (uint8_t)stream.device >= MT_HOST_DEVICE)
        return;
    MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    uint32_t maker = mt_capture_context(MT_ASKED_OF_CUDA, (uint8_t)stream.device);
    MT_LOCK(&lock);
    made_stream *entry = mt_map_enter_densely(&made, key_of(stream), sizeof *entry);
    if (entry)
        *entry = (made_stream){entry->key, mt_ledger_changes(), maker};
}

#define STREAM_HOOK(name, symbol)                                                                            \
    MT_EXPORT_AS(symbol, c10_stream name(mt_word priority, mt_word device)) {                                \
        __typeof__(name) *real = MT_SOLE_ORIGINAL(symbol);                                                   \
        c10_stream stream = real ? real(priority, device) : (c10_stream){.device = -1};                      \
        note_new_stream(stream);                                                                             \
        return stream;                                                                                       \
    }

STREAM_HOOK(hook_stream_by_flag, "_ZN3c104cuda17getStreamFromPoolEba")
STREAM_HOOK(hook_stream_by_priority, "_ZN3c104cuda17getStreamFromPoolEia")

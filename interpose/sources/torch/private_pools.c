#include "interpose/sources/torch/private_pools.h"

#include "base/scope.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/runtime/virtual_calls.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/streams.h"
#include "interpose/stack/context.h"

#include <stdatomic.h>
#include <stdlib.h>

#define ALLOCATOR_CLASS "N3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator"
#define BEGIN_WITH_FILTER(device)                                                                            \
    "_Z" ALLOCATOR_CLASS "19beginAllocateToPoolE" device "St4pairIyyESt8functionIFbP11CUstream_stEE"
#define COUNT_DEVICES "_ZN3c104cuda28device_count_ensure_non_zeroEv"

/* libstdc++'s std::function<bool(cudaStream_t)>, and what its manager is asked to do. */
typedef struct filter {
    void *storage[2];
    bool (*manage)(struct filter *to, const struct filter *from, int operation);
    bool (*invoke)(const struct filter *self, const mt_word *stream);
} filter;

enum { CLONE = 2, DESTROY = 3 };

typedef struct {
    _Atomic unsigned copies;
    filter original;
    mt_private_pool pool;
} watched_filter;

static MT_THREAD_LOCAL mt_private_pool chosen;
MT_QUICK_DATA static _Atomic int captures;
static void *_Atomic real_begin, *_Atomic real_begin_for_stream, *_Atomic real_end_for_stream;

static mt_private_pool describe_pool(mt_word device, uint64_t first, uint64_t second) {
    mt_private_pool pool = {{first, second}, 0};
    if (mt_is_asleep || !mt_may_touch_gpu() || (uint8_t)device >= MT_HOST_DEVICE)
        return pool;
    MT_NOTIFY(uses_gpu);
    MT_GUARD(guard);
    pool.maker = guard.entered ? mt_capture_context(MT_ASKED_OF_CUDA, (uint8_t)device) : 0;
    return pool;
}

static bool ask_filter(const filter *self, const mt_word *stream) {
    const watched_filter *watched = self->storage[0];
    bool accepts = watched->original.invoke(&watched->original, stream);
    chosen = accepts ? watched->pool : (mt_private_pool){0};
    return accepts;
}

static bool manage_filter(filter *to, const filter *from, int operation) {
    watched_filter *watched = from->storage[0];
    to->storage[0] = operation == CLONE ? watched : NULL;
    if (operation == CLONE) {
        watched->copies++;
    } else if (operation == DESTROY && --watched->copies == 0) {
        watched->original.manage(&watched->original, &watched->original, DESTROY);
        free(watched);
        mt_end_request();
    }
    return false;
}

/* The filter is the caller's temporary, which it destroys through whatever manager it then has. */
static void begin_with_filter(mt_word allocator, mt_word device, uint64_t first, uint64_t second,
                              filter *given) {
    watched_filter *watched = given->manage ? malloc(sizeof *watched) : NULL;
    if (watched) {
        *watched = (watched_filter){1, *given, describe_pool(device, first, second)};
        *given = (filter){{watched}, manage_filter, ask_filter};
    }
    ((__typeof__(begin_with_filter) *)real_begin)(allocator, device, first, second, given);
}

/* The pools of PyTorch 2.1 and 2.2. The lock is a leaf. */
enum { MOST_POOLED_STREAMS = 16 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
MT_QUICK_DATA static _Atomic size_t pooled_count;
static struct pooled_stream {
    mt_word stream;
    unsigned device;
    mt_private_pool pool;
} pooled[MOST_POOLED_STREAMS];

static void begin_for_stream(mt_word allocator, int device, mt_word stream, uint64_t first, uint64_t second) {
    ((__typeof__(begin_for_stream) *)real_begin_for_stream)(allocator, device, stream, first, second);
    mt_private_pool pool = describe_pool((mt_word)device, first, second);
    MT_LOCK(&lock);
    if (pooled_count < MOST_POOLED_STREAMS && real_end_for_stream)
        pooled[pooled_count++] = (struct pooled_stream){stream, (unsigned)device, pool};
}

static void end_for_stream(mt_word allocator, int device, mt_word stream) {
    ((__typeof__(end_for_stream) *)real_end_for_stream)(allocator, device, stream);
    MT_LOCK(&lock);
    for (size_t i = pooled_count; i-- > 0;)
        if (pooled[i].stream == stream && pooled[i].device == (unsigned)device)
            pooled[i] = pooled[--pooled_count];
}

__attribute__((cold)) static mt_private_pool pool_of_stream(unsigned device) {
    mt_word stream = mt_current_stream(device);
    MT_LOCK(&lock);
    for (size_t i = 0; i < pooled_count; i++)
        if (pooled[i].stream == stream && pooled[i].device == device)
            return pooled[i].pool;
    return (mt_private_pool){0};
}

mt_private_pool mt_pool_of_request(unsigned device) {
    return pooled_count == 0 ? chosen : pool_of_stream(device);
}

MT_QUICK uint64_t mt_pool_flags(unsigned device) {
    mt_private_pool pool = mt_pool_of_request(device);
    if (pool.id[0] || pool.id[1])
        return MT_CONTEXT_IN_POOL | (captures > 0 ? MT_CONTEXT_IN_CAPTURE : 0);
    return captures > 0 && !real_begin && !real_begin_for_stream ? MT_CONTEXT_IN_CAPTURE : 0;
}

MT_QUICK void mt_end_request(void) {
    chosen.id[0] = chosen.id[1] = 0;
}

/* For the hooks on CUDA's captures. Call outside a guard. */
static void note_capture(bool begins) {
    /* A capture may have begun before an attach. */
    if (begins || captures > 0)
        captures += begins ? 1 : -1;
    mt_enter_and_emit(
        &(mt_record){.type = MT_MARK, .mark = {begins ? MT_MARK_CAPTURE_BEGIN : MT_MARK_CAPTURE_END}});
}
MT_LISTEN(captures_graph, note_capture);

void mt_follow_private_pools(void) {
    static const mt_virtual_hook hooks[] = {
        {BEGIN_WITH_FILTER("a"), begin_with_filter, &real_begin},
        {BEGIN_WITH_FILTER("i"), begin_with_filter, &real_begin},
        {"_Z" ALLOCATOR_CLASS "23endAllocateStreamToPoolEiP11CUstream_st", end_for_stream,
         &real_end_for_stream},
        {"_Z" ALLOCATOR_CLASS "25beginAllocateStreamToPoolEiP11CUstream_stSt4pairIyyE", begin_for_stream,
         &real_begin_for_stream},
    };
    static _Atomic bool has_begun;
    if (atomic_exchange(&has_begun, true))
        return;
    MT_KEEP_ERRNO;
    mt_connect_streams();
    void *const *allocator =
        mt_loaded_symbol(MT_LIBC10_CUDA, "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
    if (allocator && *allocator)
        mt_hook_virtual_calls(*allocator, "_ZTV" ALLOCATOR_CLASS "E", hooks, sizeof hooks / sizeof *hooks);
}

/* PyTorch calls this as it starts CUDA. Its first allocation is too late, since that may be in a pool. */
MT_EXPORT_AS(COUNT_DEVICES, mt_word hook_count_devices(void)) {
    __typeof__(hook_count_devices) *real = MT_SOLE_ORIGINAL(COUNT_DEVICES);
    mt_word count = real ? real() : 0;
    if (!mt_is_asleep && mt_may_touch_gpu())
        mt_follow_private_pools();
    return count;
}

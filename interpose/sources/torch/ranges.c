#include "interpose/sources/torch/ranges.h"

#include "base/rank_list.h"
#include "base/scope.h"
#include "base/text.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/fork_gate.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/ranges.h"
#include "interpose/runtime/recorder.h"
#include "interpose/runtime/relocations.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/safe_points.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define CONSTRUCT_RANGE "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"

/* at::RecordScope. Only user ranges are asked for: a callback on operators or on autograd nodes would run
 * thousands of times a step, and the native stack already names both. */
enum { USER_SCOPE = 7, SCOPES = 10 };

/* at::RecordFunctionCallback, passed by value. */
typedef struct {
    void (*begin)(void); /* on_begin, as C++ calls it */
    void (*end)(const void *range, void *observer);
    double sampling_probability;
    bool scopes[SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
    bool room_to_grow[64]; /* A release that adds flags reads them as off. */
} range_callback;

static const char *(*name_of)(const void *range);

/* Whether the range is an optimizer's step. */
static bool record_range(mt_record_type type, const void *range) {
    const char *name = name_of(range);
    if (!name)
        return false;
    mt_record_range(type, name, mt_thread_number(), 0);
    return mt_starts_with(name, MT_RANGE_OPTIMIZER_PREFIX);
}

MT_CXX_CALLBACK(on_begin, MT_CXX_RESULT observer, const void *range) {
    if (record_range(MT_RANGE_BEGIN, range))
        mt_at_safe_point(MT_BEFORE_OPTIMIZER);
    *(void **)mt_cxx_address(observer) = NULL; /* An empty unique_ptr. */
    return observer;
}

static void on_end(const void *range, void *observer) {
    (void)observer;
    if (record_range(MT_RANGE_END, range))
        mt_at_safe_point(MT_AFTER_OPTIMIZER);
}

static _Atomic uint64_t handle; /* of the callback; 0 if there is none */
static bool is_taken_off;
static MT_THREAD_LOCAL bool is_watching;

static int note_and_lock(pthread_mutex_t *mutex) {
    if (is_watching)
        mt_hold_across_forks(mutex);
    is_watching = false;
    return pthread_mutex_lock(mutex);
}

static uintptr_t replace_locker(const char *name, void *stand_in) {
    return strcmp(name, "pthread_mutex_lock") == 0 ? (uintptr_t)stand_in : 0;
}

/* Keeps fork from copying PyTorch's lock on its list of range callbacks while that is held.
 *
 * Each thread copies the list under that lock, at its first operator and after every change. Our callback is
 * such a change, and makes the copy call malloc, which waits for as long as a fork lasts. So the child would
 * be born with the lock taken, and hang at its first operator. PyTorch does not export the lock, so it is
 * found by watching which one is taken while the callback is added.
 * No fork may begin meanwhile, since it would not yet know of the lock. */
static void add_and_find_lock(uint64_t (*add)(range_callback), range_callback callback) {
    struct link_map *library = NULL;
    mt_hold_off_fork();
    if (dladdr1((const void *)add, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP))
        mt_redirect_library(library, replace_locker, (void *)note_and_lock);
    is_watching = true;
    handle = add(callback);
    is_watching = false;
    if (library)
        mt_redirect_library(library, replace_locker, (void *)pthread_mutex_lock);
    mt_allow_fork();
}

void mt_follow_ranges(void) {
    uint64_t (*add_callback)(range_callback) =
        mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
    name_of = mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZNK2at14RecordFunction4nameEv");
    if (!add_callback || !name_of)
        return;
    const range_callback ours = {MT_CXX_ENTRY(on_begin), on_end, 1.0, .scopes[USER_SCOPE] = true};
    if (is_taken_off) /* The lock is known. */
        handle = add_callback(ours);
    else
        add_and_find_lock(add_callback, ours);
}

/* Each node of a backward pass copies the list of callbacks, even those that are disabled. So between
 * attaches ours is taken off it. */
static void take_off(void) {
    void (*remove_callback)(uint64_t handle) =
        handle ? mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZN2at14removeCallbackEm") : NULL;
    if (remove_callback)
        remove_callback(atomic_exchange(&handle, 0));
    is_taken_off |= remove_callback != NULL;
}
MT_LISTEN(detached, take_off);

static void put_back(void) {
    if (is_taken_off && !handle)
        mt_follow_ranges();
}
MT_LISTEN(attach_prepares, put_back);

/* Subscribes at the first range, since a range gets only the callbacks that exist when it is made, and the
 * first may contain the first allocation. */
MT_EXPORT_AS(CONSTRUCT_RANGE, void hook_range(void *range, uint8_t scope)) {
    __typeof__(hook_range) *real = MT_SOLE_ORIGINAL(CONSTRUCT_RANGE);
    if (scope == USER_SCOPE && !mt_is_asleep && !mt_are_all_dormant()) {
        MT_KEEP_ERRNO;
        mt_connect_torch_ranges();
    }
    real(range, scope);
}

#include "interpose/stack/native.h"

#include "base/hash.h"
#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/fork_gate.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/stack/checking.h"
#include "interpose/stack/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

enum { DEEPEST_STACK = 512, MOST_LIBRARIES = 1024 };

typedef struct {
    uintptr_t start, end, bias;
    uint64_t identity;
    uint32_t id;
    bool is_known; /* it is in `libraries`, so its unloading will be noticed */
} library;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static library libraries[MOST_LIBRARIES];
static size_t library_count;

MT_QUICK_DATA static _Atomic unsigned closing;
static _Atomic uintptr_t libraries_gone;

static uint64_t identity_of(const mt_loaded_object *object) {
    uint64_t of_name =
        XXH3_64bits_withSeed(object->name, strlen(object->name), object->start ^ object->end << 16);
    return XXH3_64bits_withSeed(object->build_id, strlen(object->build_id), of_name);
}

static library define_library(const mt_loaded_object *object) {
    char path[PATH_MAX];
    bool resolved = realpath(*object->name ? object->name : "/proc/self/exe", path) != NULL;
    mt_record record = {.type = MT_LIBRARY,
                        .library = {mt_define_string(resolved ? path : object->name),
                                    .build_id = mt_define_string(object->build_id)}};
    return (library){.start = object->start,
                     .end = object->end,
                     .bias = object->bias,
                     .identity = identity_of(object),
                     .id = mt_define(&record)};
}

static bool holds(const library *owner, uintptr_t address) {
    return address >= owner->start && address < owner->end;
}

static const library *known_at(uintptr_t address) {
    for (const library *each = libraries; each < libraries + library_count; each++)
        if (holds(each, address))
            return each;
    return NULL;
}

/* The library's id is 0 for generated code. */
static library library_at(uintptr_t address) {
    pthread_mutex_lock(&lock);
    const library *known = closing ? NULL : known_at(address);
    library found = known ? *known : (library){.is_known = true};
    pthread_mutex_unlock(&lock);
    mt_loaded_object object;
    if (known || !mt_object_at(address, &object))
        return found;
    found = define_library(&object);
    pthread_mutex_lock(&lock);
    size_t vacant = 0;
    while (vacant < library_count && libraries[vacant].end)
        vacant++;
    found.is_known = !closing && vacant < MOST_LIBRARIES;
    if (found.is_known && !known_at(address)) {
        libraries[vacant] = found;
        library_count += vacant == library_count;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static uint32_t define_stack(void *const *addresses, int depth, bool *may_be_remembered) {
    library ourselves = library_at((uintptr_t)libraries);
    uint32_t stack = 0;
    for (int i = depth - 1; i >= 0; i--) {
        uintptr_t address = (uintptr_t)addresses[i];
        if (holds(&ourselves, address))
            continue;
        library owner = library_at(address);
        *may_be_remembered &= owner.is_known;
        stack = mt_define(
            &(mt_record){.type = MT_NATIVE_FRAME, .native_frame = {stack, owner.id, address - owner.bias}});
    }
    return stack;
}

__attribute__((noinline)) static uint32_t unwind(const void *frame, bool is_essential) {
    static MT_THREAD_LOCAL mt_cache stacks;
    /* The frame is part of the key, since a stack at another depth needs a fingerprint of its own. */
    enum { HEAD = 2 };
    void *key[HEAD + DEEPEST_STACK];
    key[0] = (void *)frame;
    key[1] = (void *)libraries_gone;
    int depth = mt_has_unwinder() ? mt_backtrace(key + HEAD, DEEPEST_STACK, closing || libraries_gone)
                : is_essential    ? backtrace(key + HEAD, DEEPEST_STACK)
                                  : 0;
    if (depth <= 0)
        return 0;

    size_t size = (size_t)(HEAD + depth) * sizeof *key;
    const mt_cached *seen = closing ? NULL : mt_cache_find(&stacks, key, size);
    if (seen)
        return seen->id;
    bool may_be_remembered = !closing;
    uint32_t id = define_stack(key + HEAD, depth, &may_be_remembered);
    if (may_be_remembered) {
        mt_cache_remember(&stacks, key, size, (mt_cached){.id = id});
        mt_fingerprint_stack(frame, id);
    }
    return id;
}

uint32_t mt_capture_native_stack(const void *frame, bool is_essential, const mt_fingerprint **fingerprint) {
    *fingerprint = NULL;
    uint32_t recognised = closing ? 0 : mt_recognise_stack(frame, fingerprint);
    if ((recognised && !mt_checks_stacks) || mt_was_forked_amid_locks())
        return recognised;
    mt_hold_off_fork();
    uint32_t id = unwind(frame, is_essential);
    mt_allow_fork();
    if (recognised)
        mt_count_check(MT_BY_FINGERPRINT, recognised == id);
    else if (!closing)
        mt_recognise_stack(frame, fingerprint);
    return id;
}

MT_QUICK bool mt_is_at_native_stack(const mt_fingerprint *fingerprint, const void *frame) {
    return !closing && mt_matches_fingerprint(fingerprint, frame);
}

static uintptr_t caller_among(int most, uintptr_t start, uintptr_t end) {
    void *frames[DEEPEST_STACK];
    int depth =
        mt_has_unwinder() ? mt_backtrace(frames, most, closing || libraries_gone) : backtrace(frames, most);
    bool was_inside = false;
    for (int i = 0; i < depth; i++) {
        bool is_inside = (uintptr_t)frames[i] >= start && (uintptr_t)frames[i] < end;
        if (was_inside && !is_inside)
            return (uintptr_t)frames[i];
        was_inside = is_inside;
    }
    return 0;
}

uintptr_t mt_caller_of_code(uintptr_t start, uintptr_t end) {
    /* The few mostly do. The many are for a call that comes through the driver and CUPTI. */
    enum { FEW = 12, MANY = 48 };
    if (mt_was_forked_amid_locks())
        return 0;
    mt_hold_off_fork();
    uintptr_t caller = caller_among(FEW, start, end);
    caller = caller ? caller : caller_among(MANY, start, end);
    mt_allow_fork();
    return caller;
}

uint32_t mt_digest_stack_without(uint32_t id, const void *left_out_code) {
    static MT_THREAD_LOCAL mt_cache digests;
    if (!id || !mt_has_unwinder() || mt_was_forked_amid_locks())
        return id;
    const mt_cached *seen = mt_cache_find(&digests, &id, sizeof id);
    if (seen)
        return seen->id;
    void *addresses[DEEPEST_STACK];
    mt_hold_off_fork();
    int depth = mt_backtrace(addresses, DEEPEST_STACK, closing || libraries_gone);
    mt_allow_fork();
    library left_out = library_at((uintptr_t)left_out_code), ourselves = library_at((uintptr_t)libraries);
    uint32_t digest = 0;
    for (int i = 0; i < depth; i++)
        if (!holds(&ourselves, (uintptr_t)addresses[i]) && !holds(&left_out, (uintptr_t)addresses[i]))
            digest = (uint32_t)XXH3_64bits_withSeed((void *)&addresses[i], sizeof *addresses, digest);
    mt_cache_remember(&digests, &id, sizeof id, (mt_cached){.id = digest});
    return digest;
}

void mt_record_function(const void *function, const char *name) {
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    if (!dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return;
    library owner = library_at((uintptr_t)function);
    mt_define(&(mt_record){
        .type = MT_FUNCTION,
        .function = {owner.id, (uintptr_t)function - owner.bias, symbol->st_size, mt_define_string(name)}});
}

/* Compares identities, since another thread may already have loaded a new library at that address. */
static bool is_still_loaded(const library *known) {
    mt_loaded_object object;
    return mt_object_at(known->start, &object) && known->identity == identity_of(&object);
}

static bool copy_library(size_t index, library *copy) {
    MT_LOCK(&lock);
    if (index < library_count)
        *copy = libraries[index];
    return index < library_count;
}

static void forget_unloaded_libraries(void) {
    library each;
    for (size_t i = 0; copy_library(i, &each); i++) {
        if (!each.end || is_still_loaded(&each))
            continue;
        pthread_mutex_lock(&lock);
        libraries[i] = (library){0};
        pthread_mutex_unlock(&lock);
        mt_forget_stacks_through(each.start, each.end);
        libraries_gone++;
    }
}

/* In a forked child. If a thread was unwinding, it may have left a lock of the unwinder's or the loader's
 * held, and the child has no native stacks. */
static void reset_in_child(void) {
    libraries_gone += closing;
    closing = 0;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    library_count = 0;
}
MT_LISTEN(forked, reset_in_child);

/* A library's addresses are soon another's once it is unloaded, so all that we know by address must go. No
 * stack is recognised meanwhile. */
MT_EXPORT_AS("dlclose", int hook_dlclose(void *handle)) {
    closing++;
    int result = mt_real_dlclose(handle);
    MT_KEEP_ERRNO;
    if (mt_count_unloads())
        forget_unloaded_libraries();
    closing--;
    return result;
}

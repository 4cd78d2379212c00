/* Questions for the dynamic loader. Call none of these while holding a lock of ours. */
#pragma once

#include "interpose/arch/abi.h"
#include "interpose/runtime/quick_path.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t start, end, bias;
    const char *name;  /* the loader's; "" for the program itself */
    char build_id[81]; /* hexadecimal; "" if it has none */
} mt_loaded_object;

bool mt_object_at(uintptr_t address, mt_loaded_object *object);

/* Whether `memtrace attach` loaded us into a running process. Nothing is then bound to our hooks. */
bool mt_was_injected(void);

/* The name of the nth loaded object, "" for the program; false past the last. */
bool mt_nth_object_name(int index, char name[PATH_MAX]);

/* Allows a version after the name: Debian's PyTorch has libc10.so.2.6 for libc10.so. */
bool mt_is_library_named(const char *path, const char *name);

/* A symbol of a library that the job has loaded, locally or not, or of its dependencies. Never loads
 * one. The symbol's owner then stays loaded, so that the result stays valid. NULL if there is none. */
void *mt_loaded_symbol(const char *library, const char *name);

int mt_real_dlclose(void *handle);

/* Whether a library has been unloaded since the last call. If so, each hook looks for its original again. */
bool mt_count_unloads(void);

/* The function behind a hook. Declare one static for each hook, with only the name set. */
typedef struct {
    const char *name;
    /* Callers in two libraries may be bound to two releases of the function. */
    struct {
        _Atomic uintptr_t start, end;
        _Atomic unsigned unloads;
        void *_Atomic function;
    } callers[32];
    _Atomic unsigned claimed;
} mt_original;

/* What the caller would have reached without us, or NULL. Keeps errno. */
void *mt_find_original(mt_original *original, const void *caller);

/* A faster mt_find_original, for a function of which a process has only one release, such as PyTorch's. */
#define MT_SOLE_ORIGINAL(symbol)                                                                             \
    __extension__({                                                                                          \
        MT_QUICK_DATA static void *_Atomic sole_;                                                            \
        if (!sole_) {                                                                                        \
            static mt_original original_ = {.name = (symbol)};                                               \
            sole_ = mt_find_original(&original_, MT_CALLER);                                                 \
        }                                                                                                    \
        (void *)sole_;                                                                                       \
    })

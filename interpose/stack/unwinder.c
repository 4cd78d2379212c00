#include "interpose/stack/unwinder.h"

#include "interpose/core/message.h"
#include "interpose/stack/pipeless.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libunwind's names are macros for its symbols. */
#define TEXT(symbol) #symbol
#define FIND(member, name) (unwinder.member = dlsym(handle, TEXT(name)))

static mt_unwinder unwinder;
static bool is_loaded;

static void *open_link(void) {
    Dl_info ourselves;
    char own[PATH_MAX], link[PATH_MAX + 32];
    if (!dladdr(&unwinder, &ourselves) || !realpath(ourselves.dli_fname, own))
        return NULL;
    snprintf(link, sizeof link, "%.*smemtrace/libmemtrace-unwind.so", (int)(basename(own) - own), own);
    return dlopen(link, RTLD_NOW | RTLD_LOCAL);
}

static void load(void) {
    void *handle = open_link();
    handle = handle ? handle : dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    is_loaded = handle && FIND(backtrace, unw_backtrace) && FIND(get_context, unw_tdep_getcontext) &&
                FIND(start, unw_init_local) && FIND(step, unw_step) && FIND(get_register, unw_get_reg) &&
                FIND(get_save_location, unw_get_save_loc) && FIND(flush, unw_flush_cache) &&
                FIND(address_space, unw_local_addr_space);
    if (!is_loaded) {
        mt_say("tensors' native stacks are left out (%s). Install libunwind8 to get them.", dlerror());
        return;
    }
    mt_make_unwinder_pipeless(unwinder.step);
    /* libunwind sets itself up at its first use, which is not thread-safe. */
    void *nearest;
    mt_backtrace(&nearest, 1, true);
}

const mt_unwinder *mt_libunwind(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? &unwinder : NULL;
}

int mt_backtrace(void **addresses, int most, bool has_code_changed) {
    if (!has_code_changed)
        return unwinder.backtrace(addresses, most);
    /* unw_backtrace caches each address's frame for good, so after an unload only stepping is right. */
    unwinder.flush(*unwinder.address_space, 0, 0);
    unw_context_t context;
    unw_cursor_t cursor;
    int depth = 0;
    if (unwinder.get_context(&context) != 0 || unwinder.start(&cursor, &context) != 0)
        return 0;
    for (unw_word_t address; depth < most && unwinder.step(&cursor) > 0 &&
                             unwinder.get_register(&cursor, UNW_REG_IP, &address) == 0 && address;)
        addresses[depth++] = (void *)address;
    return depth;
}

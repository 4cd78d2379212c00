#include "interpose/stack/unwinder.h"

#include "interpose/core/message.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

/* libunwind's names are macros for its symbols. */
#define TEXT(symbol) #symbol
#define FIND(member, name) (unwinder.member = dlsym(handle, TEXT(name)))

static mt_unwinder unwinder;
static bool is_loaded;

static void load(void) {
    void *handle = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    is_loaded = handle && FIND(backtrace, unw_backtrace) && FIND(get_context, unw_tdep_getcontext) &&
                FIND(start, unw_init_local) && FIND(step, unw_step) && FIND(get_register, unw_get_reg) &&
                FIND(get_save_location, unw_get_save_loc);
    if (!is_loaded)
        mt_say("tensors' native stacks are left out (%s). Install libunwind8 to get them.", dlerror());
}

const mt_unwinder *mt_libunwind(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? &unwinder : NULL;
}

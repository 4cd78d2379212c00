#include "interpose/stack/unwinder.h"

#include "interpose/runtime/message.h"
#include "interpose/runtime/relocations.h"
#include "interpose/stack/arch/x86_64/libunwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libunwind's names are macros for its symbols. */
#define TEXT(symbol) #symbol
#define FIND(member, name) (unwinder.member = dlsym(handle, TEXT(name)))

static mt_unwinder unwinder;
static bool is_loaded;

/* libunwind tests an address by writing from it to a pipe that it keeps. If the job closed that pipe and
 * opened files of its own, libunwind would read from one and write to another. So it gets these
 * stand-ins, whose test needs no descriptor. */

/* No process can have this descriptor, so closing it does nothing. */
enum { NO_PIPE = INT_MAX, NO_SUCH_OPERATION = -1 };

static int pretend_pipe(int ends[2]) {
    ends[0] = ends[1] = NO_PIPE;
    return 0;
}

/* Any other error would have libunwind open its pipe again. */
static ssize_t read_or_find_empty(int file, void *bytes, size_t size) {
    if (file != NO_PIPE)
        return read(file, bytes, size);
    errno = EAGAIN;
    return -1;
}

/* sigprocmask reads its signal set before it rejects a bad operation, so EFAULT means unreadable. */
static bool is_readable(uintptr_t address) {
    uintptr_t word = address & -sizeof(uint64_t);
    return word && syscall(SYS_rt_sigprocmask, NO_SUCH_OPERATION, word, NULL, sizeof(uint64_t)) < 0 &&
           errno != EFAULT;
}

static long test_or_call(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_write && (int)a == NO_PIPE)
        return is_readable((uintptr_t)b) ? 1 : -1;
    return syscall(number, a, b, c, d, e, f);
}

static ssize_t test_or_write(int file, const void *bytes, size_t size) {
    return file != NO_PIPE ? write(file, bytes, size) : is_readable((uintptr_t)bytes) ? 1 : -1;
}

static uintptr_t find_stand_in(const char *name, void *unused) {
    (void)unused;
    if (strcmp(name, "pipe2") == 0 || strcmp(name, "pipe") == 0)
        return (uintptr_t)pretend_pipe;
    if (strcmp(name, "read") == 0)
        return (uintptr_t)read_or_find_empty;
    if (strcmp(name, "syscall") == 0)
        return (uintptr_t)test_or_call;
    return strcmp(name, "write") == 0 ? (uintptr_t)test_or_write : 0;
}

/* For the libunwind that holds this function, before its first use. */
static void keep_from_pipes(const void *function) {
    struct link_map *library;
    if (dladdr1(function, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP))
        mt_redirect_library(library, find_stand_in, NULL);
}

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
    keep_from_pipes(unwinder.step);
    /* libunwind sets itself up at its first use, which is not thread-safe. */
    void *nearest;
    mt_backtrace(&nearest, 1, true);
}

const mt_unwinder *mt_libunwind(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? &unwinder : NULL;
}

bool mt_has_unwinder(void) {
    return mt_libunwind();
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

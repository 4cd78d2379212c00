#include "interpose/stack/pipeless.h"

#include "interpose/core/relocations.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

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

void mt_make_unwinder_pipeless(const void *function) {
    struct link_map *library;
    if (dladdr1(function, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP))
        mt_redirect_library(library, find_stand_in, NULL);
}

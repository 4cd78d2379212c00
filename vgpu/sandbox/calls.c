/* The calls that open files and connections. A signal can interrupt one while it waits for the guardian,
 * before it has begun. Programs do not expect that, so it is made again. */
#undef _FORTIFY_SOURCE
#include "vgpu/sandbox/library.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

static bool takes_mode(int flags) {
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

/* Opening a pipe or a device waits by nature, and a signal is meant to end that. */
static bool was_open_put_off(int folder, const char *path) {
    struct stat status;
    if (errno != EINTR)
        return false;
    bool may_wait = fstatat(folder, path, &status, 0) == 0 && !S_ISREG(status.st_mode);
    errno = EINTR;
    return !may_wait;
}

HOOK(int, openat, (int folder, const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if ((flags & O_ACCMODE) == O_RDONLY)
        return NEXT(openat)(folder, path, flags, mode);
    int file = mt_open_without_copy(folder, path, flags);
    while (file < 0 && (file = NEXT(openat)(folder, path, flags, mode)) < 0 && was_open_put_off(folder, path))
        continue;
    if (file < 0)
        mt_report_failed_write(folder, path);
    return file;
}
ALSO_AS_64(openat);

__attribute__((visibility("default"))) int hook_open(const char *path, int flags, ...) __asm__("open");
int hook_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return hook_openat(AT_FDCWD, path, flags, mode);
}
ALSO_AS_64(open);

HOOK(FILE *, fopen, (const char *path, const char *mode)) {
    FILE *stream;
    while (!(stream = NEXT(fopen)(path, mode)) && was_open_put_off(AT_FDCWD, path))
        continue;
    if (!stream)
        mt_report_failed_write(AT_FDCWD, path);
    return stream;
}
ALSO_AS_64(fopen);

/* Defines the hook of a call that changes `path`, which is looked up from that folder. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with theirs. */
#define CHANGING_HOOK(name, folder, parameters, arguments)                                                   \
    HOOK(int, name, parameters) {                                                                            \
        int result = (int)TEMP_FAILURE_RETRY(NEXT(name) arguments);                                          \
        if (result < 0 && path)                                                                              \
            mt_report_failed_write(folder, path);                                                            \
        return result;                                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CHANGING_HOOK(mkdir, AT_FDCWD, (const char *path, mode_t mode), (path, mode))
CHANGING_HOOK(rmdir, AT_FDCWD, (const char *path), (path))
CHANGING_HOOK(unlink, AT_FDCWD, (const char *path), (path))
CHANGING_HOOK(unlinkat, folder, (int folder, const char *path, int flags), (folder, path, flags))
CHANGING_HOOK(link, AT_FDCWD, (const char *from, const char *path), (from, path))
CHANGING_HOOK(chmod, AT_FDCWD, (const char *path, mode_t mode), (path, mode))
CHANGING_HOOK(utimensat, folder, (int folder, const char *path, const void *times, int flags),
              (folder, path, times, flags))

static bool is_connecting(int socket) {
    struct tcp_info info = {.tcpi_state = TCP_CLOSE};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    errno = EINTR;
    return info.tcpi_state != TCP_CLOSE;
}

HOOK(int, connect, (int socket, const void *address, socklen_t length)) {
    int result;
    while ((result = NEXT(connect)(socket, address, length)) != 0 && errno == EINTR && !is_connecting(socket))
        continue;
    return result;
}

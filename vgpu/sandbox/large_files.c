/* A layer copies a whole file as soon as it is opened for writing, and np.memmap opens a dataset so by
 * default. So a large file is opened only for reading, as a stand-in, and mapped privately. The copy is made
 * when the job really writes: by a call on the descriptor, or by flushing or closing a mapping that it has
 * changed. */
#undef _FORTIFY_SOURCE
#include "vgpu/sandbox/library.h"

#include "trace/format.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* A layer copies a file of up to SMALL bytes without the guardian being asked. */
enum { SMALL = 256 << 10 };

/* O_SYNC means nothing on a descriptor that only reads. As a mark, it survives dup, fork and exec. */
enum { STAND_IN = O_RDONLY | O_SYNC };

/* A private mapping of a stand-in, which the job takes for a shared one. */
typedef struct mapping {
    struct mapping *next;
    char *start;
    size_t size;
    off_t offset;
    int protection;
    char path[];
} mapping;

static mapping *_Atomic mappings;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* The job's malloc may call munmap. */

static void unlock_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void load(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

/* These go straight to the kernel, past this library's hooks. */
static int open_plainly(int folder, const char *path, int flags) {
    return (int)syscall(SYS_openat, folder, path, flags, 0);
}

static void *map_plainly(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    return (void *)syscall(SYS_mmap, start, size, (long)protection, (long)flags, (long)file, offset);
}

static bool is_stand_in(int file) {
    return (syscall(SYS_fcntl, file, F_GETFL) & (O_ACCMODE | O_SYNC)) == STAND_IN;
}

static bool find_path(int file, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

int mt_open_without_copy(int folder, const char *path, int flags) {
    int saved_errno = errno, file = -1;
    struct stat status;
    if ((flags & (O_ACCMODE | O_TRUNC | O_EXCL | O_PATH)) == O_RDWR &&
        fstatat(folder, path, &status, 0) == 0 && S_ISREG(status.st_mode) && !strstr(path, MT_TRACE_SUFFIX) &&
        (status.st_size > SMALL || (mt_file_protection)mt_sandbox_mark_of(0).files == MT_FILES_READ_ONLY))
        file = open_plainly(folder, path, (flags & ~(O_ACCMODE | O_CREAT)) | STAND_IN);
    char real[PATH_MAX];
    if (file >= 0 && !(find_path(file, real) && mt_ask_guardian(MT_REQUEST_NEEDS_STAND_IN, real))) {
        close(file);
        file = -1;
    }
    errno = saved_errno;
    return file;
}

/* The first page from that one on that the job has changed, or else the mapping's size. */
static size_t next_changed_page(const mapping *map, int pagemap, size_t from) {
    enum { BATCH = 512, OF_FILE = 1, SWAPPED = 2, PRESENT = 4, STATE_SHIFT = 61 };
    uint64_t entries[BATCH];
    size_t page = (size_t)getpagesize();
    while (from < map->size) {
        off_t offset = (off_t)((uintptr_t)(map->start + from) / page * sizeof *entries);
        ssize_t count = pread(pagemap, entries, sizeof entries, offset) / (ssize_t)sizeof *entries;
        if (count <= 0)
            break;
        for (ssize_t i = 0; i < count && from < map->size; i++, from += page) {
            uint64_t state = entries[i] >> STATE_SHIFT;
            if (!(state & OF_FILE) && (state & (PRESENT | SWAPPED)))
                return from;
        }
    }
    return map->size;
}

/* Writes a mapping's changes to the file's copy, and maps that instead. False if nothing was replaced. */
static bool make_shared(const mapping *map, bool even_if_unchanged) {
    int pagemap = open_plainly(AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t page = (size_t)getpagesize(), at = next_changed_page(map, pagemap, 0);
    int copy =
        at < map->size || even_if_unchanged ? open_plainly(AT_FDCWD, map->path, O_RDWR | O_CLOEXEC) : -1;
    struct stat status;
    bool is_done = copy >= 0 && fstat(copy, &status) == 0;
    for (; is_done && at < map->size; at = next_changed_page(map, pagemap, at + page)) {
        off_t offset = map->offset + (off_t)at, left = status.st_size - offset;
        is_done = left <= 0 || syscall(SYS_pwrite64, copy, map->start + at,
                                       left < (off_t)page ? left : (off_t)page, offset) > 0;
    }
    is_done = is_done && map_plainly(map->start, map->size, map->protection, MAP_SHARED | MAP_FIXED, copy,
                                     map->offset) != MAP_FAILED;
    if (copy >= 0)
        close(copy);
    if (pagemap >= 0)
        close(pagemap);
    return is_done;
}

/* Settles the mappings of a file that has been copied, or with no path, those that overlap a range. */
static void settle_mappings(const char *path, const char *start, size_t size, bool is_unmapping) {
    if (!mappings)
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    mapping *kept = NULL, *settled = NULL;
    for (mapping *map = mappings, *next; map; map = next) {
        next = map->next;
        bool is_meant =
            path ? strcmp(map->path, path) == 0
                 : start < map->start + map->size && (uintptr_t)map->start < (uintptr_t)start + size;
        mapping **list = is_meant && (make_shared(map, path != NULL) || is_unmapping) ? &settled : &kept;
        map->next = *list;
        *list = map;
    }
    mappings = kept;
    pthread_mutex_unlock(&lock);
    for (mapping *next; settled; settled = next) {
        next = settled->next;
        free(settled);
    }
    errno = saved_errno;
}

__attribute__((visibility("default"))) void *hook_mmap(void *start, size_t size, int protection, int flags,
                                                       int file, off_t offset) __asm__("mmap");
void *hook_mmap(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    if (flags & MAP_FIXED)
        settle_mappings(NULL, start, size, true);
    char path[PATH_MAX];
    if (!(flags & MAP_SHARED) || (flags & MAP_ANONYMOUS) || !is_stand_in(file) || !find_path(file, path))
        return map_plainly(start, size, protection, flags, file, offset);
    /* Without MAP_NORESERVE, a dataset larger than RAM could not be mapped. */
    start =
        map_plainly(start, size, protection, (flags & ~MAP_TYPE) | MAP_PRIVATE | MAP_NORESERVE, file, offset);
    mapping *map = start == MAP_FAILED ? NULL : malloc(sizeof *map + strlen(path) + 1);
    if (map) {
        pthread_mutex_lock(&lock);
        *map = (mapping){mappings, start, size, offset, protection};
        memcpy(map->path, path, strlen(path) + 1);
        mappings = map;
        pthread_mutex_unlock(&lock);
    }
    return start;
}
ALSO_AS_64(mmap);

__attribute__((visibility("default"))) int munmap(void *start, size_t size) {
    settle_mappings(NULL, start, size, true);
    return (int)syscall(SYS_munmap, start, size);
}

__attribute__((destructor)) static void settle_at_exit(void) {
    settle_mappings(NULL, NULL, INTPTR_MAX, false);
}

HOOK(int, msync, (void *start, size_t size, int flags)) {
    settle_mappings(NULL, start, size, false);
    return NEXT(msync)(start, size, flags);
}

/* After a call on a descriptor has failed: if that is a stand-in, puts the file's copy in its place. */
static bool replace_stand_in(int file) {
    int error = errno;
    if ((error != EBADF && error != EINVAL) || !is_stand_in(file)) {
        errno = error;
        return false;
    }
    char path[PATH_MAX];
    int flags = (int)syscall(SYS_fcntl, file, F_GETFL) & ~STAND_IN;
    int copy = find_path(file, path) ? open_plainly(AT_FDCWD, path, flags | O_RDWR | O_CLOEXEC) : -1;
    if (copy < 0)
        return false;
    bool is_replaced = lseek(copy, lseek(file, 0, SEEK_CUR), SEEK_SET) >= 0 &&
                       dup3(copy, file, syscall(SYS_fcntl, file, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;
    close(copy);
    settle_mappings(path, NULL, 0, false);
    return is_replaced;
}

/* Defines the hook of a call that needs a descriptor, named `file`, to be writable. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with theirs. */
#define WRITING_HOOK(type, name, parameters, arguments)                                                      \
    HOOK(type, name, parameters) {                                                                           \
        type result = NEXT(name) arguments;                                                                  \
        return result == -1 && replace_stand_in(file) ? NEXT(name) arguments : result;                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRITING_HOOK(ssize_t, write, (int file, const void *bytes, size_t size), (file, bytes, size))
WRITING_HOOK(ssize_t, writev, (int file, const struct iovec *parts, int count), (file, parts, count))
WRITING_HOOK(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t at), (file, bytes, size, at))
WRITING_HOOK(ssize_t, pwritev, (int file, const struct iovec *parts, int count, off_t at),
             (file, parts, count, at))
WRITING_HOOK(int, ftruncate, (int file, off_t size), (file, size))
ALSO_AS_64(pwrite);
ALSO_AS_64(pwritev);
ALSO_AS_64(ftruncate);

HOOK(FILE *, fdopen, (int file, const char *mode)) {
    FILE *stream = NEXT(fdopen)(file, mode);
    return !stream && replace_stand_in(file) ? NEXT(fdopen)(file, mode) : stream;
}

/* A database takes a write lock before it writes. */
HOOK(int, fcntl, (int file, int command, ...)) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int result = NEXT(fcntl)(file, command, argument);
    return result == -1 && errno == EBADF && replace_stand_in(file) ? NEXT(fcntl)(file, command, argument)
                                                                    : result;
}
ALSO_AS_64(fcntl);

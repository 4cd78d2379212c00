#include "base/sandbox_mark.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TAG = 0x0d };

/* Linux 5.6; older headers lack them. */
enum { OPENAT2_CALL = 437, LINKS_STAY_IN_ROOT = 0x10 };

typedef union {
    mt_sandbox_mark mark;
    rlim_t limit;
} encoding;

mt_sandbox_mark mt_sandbox_mark_of(pid_t pid) {
    struct rlimit locks = {0};
    prlimit(pid, RLIMIT_LOCKS, NULL, &locks);
    mt_sandbox_mark mark = (encoding){.limit = locks.rlim_cur}.mark;
    return mark.tag == TAG ? mark : (mt_sandbox_mark){0};
}

bool mt_set_sandbox_mark(mt_sandbox_mark mark) {
    struct rlimit locks = {0};
    getrlimit(RLIMIT_LOCKS, &locks);
    mark.tag = TAG;
    locks.rlim_cur = (encoding){mark}.limit;
    return setrlimit(RLIMIT_LOCKS, &locks) == 0;
}

/* Opens the longest start of the path that exists under the root, and gives its length. */
static int open_existing_part(int root, char *path, size_t *length) {
    const uint64_t how[3] = {O_PATH | O_CLOEXEC, 0, LINKS_STAY_IN_ROOT};
    for (char *end = strchr(path, '\0'); end && end > path; end = memrchr(path, '/', (size_t)(end - path))) {
        char kept = *end;
        *end = '\0';
        int part = (int)syscall(OPENAT2_CALL, root, path, how, sizeof how);
        *end = kept;
        *length = (size_t)(end - path);
        if (part >= 0)
            return part;
    }
    return -1;
}

/* An absolute link on the way would lead back into the sandbox, so the path's links are resolved outside. */
static void resolve_links(const char *root_name, char *path, size_t size) {
    size_t length = 0;
    int root = open(root_name, O_PATH | O_CLOEXEC), part = open_existing_part(root, path, &length);
    char link[32], real[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", part);
    ssize_t real_length = readlink(link, real, sizeof real);
    size_t rest = strlen(path + length) + 1;
    if (real_length > 0 && (size_t)real_length + rest <= size) {
        memmove(path + real_length, path + length, rest);
        memcpy(path, real, (size_t)real_length);
    }
    if (part >= 0)
        close(part);
    if (root >= 0)
        close(root);
}

const char *mt_real_run_folder(const char *folder, char room[PATH_MAX]) {
    mt_sandbox_mark mark = mt_sandbox_mark_of(0);
    if (mark.files == MT_FILES_OPEN || !mark.lets_runs_out || !folder || mt_starts_with(folder, "/proc/"))
        return folder;
    int saved_errno = errno;
    char root[32] = MT_BROKERED_ROOT;
    if (mark.files == MT_FILES_LAYERED) /* The guardian is outside the mount namespace. */
        snprintf(root, sizeof root, "/proc/%u/root", (unsigned)mark.guardian);
    if (access(root, X_OK) != 0) { /* As for a job that has become another user, who needs --write. */
        errno = saved_errno;
        return folder;
    }
    char *path = stpcpy(room, root);
    size_t size = PATH_MAX - strlen(root);
    bool is_relative = folder[0] != '/';
    bool is_whole = (!is_relative || getcwd(path, size)) && strlen(path) + 1 + strlen(folder) < size;
    if (is_whole)
        snprintf(strchr(path, '\0'), size - strlen(path), "%s%s", is_relative ? "/" : "", folder);
    if (is_whole && mark.files == MT_FILES_LAYERED)
        resolve_links(root, path, size);
    errno = saved_errno;
    return is_whole ? room : folder;
}

const char *mt_path_for_user(const char *path) {
    int length = 0;
    sscanf(path, "/proc/%*[^/]/root/%n", &length); /* NOLINT(bugprone-unused-return-value): length says. */
    return length ? path + length - 1 : path;
}

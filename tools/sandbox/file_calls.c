#include "tools/sandbox/file_calls.h"

#include "tools/attach/process.h"
#include "tools/sandbox/discards.h"
#include "tools/sandbox/scratch.h"
#include "trace/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHARED_MEMORY "/dev/shm/"

enum { FCHMODAT2_CALL = 452 }; /* Linux 6.6 */

const mt_file_call mt_file_calls[] = {
    {SYS_openat, MT_OPEN, MT_BY_FOLDER_AND_PATH, 2, 3},
    {SYS_mkdirat, MT_MAKE_FOLDER, MT_BY_FOLDER_AND_PATH, 0, 2},
    {SYS_unlinkat, MT_REMOVE, MT_BY_FOLDER_AND_PATH, 2, 0},
    {SYS_renameat, MT_RENAME, MT_BY_FOLDER_AND_PATH, 0, 0},
    {SYS_renameat2, MT_RENAME, MT_BY_FOLDER_AND_PATH, 4, 0},
    {SYS_linkat, MT_LINK, MT_BY_FOLDER_AND_PATH, 0, 0},
    {SYS_truncate, MT_TRUNCATE, MT_BY_PATH, 0, 1},
    {SYS_fchmod, MT_SET_ATTRIBUTE, MT_BY_DESCRIPTOR, 0, 0},
    {SYS_fchmodat, MT_SET_ATTRIBUTE, MT_BY_FOLDER_AND_PATH, 0, 0},
    {FCHMODAT2_CALL, MT_SET_ATTRIBUTE, MT_BY_FOLDER_AND_PATH, 0, 0},
    {SYS_fchown, MT_SET_ATTRIBUTE, MT_BY_DESCRIPTOR, 0, 0},
    {SYS_fchownat, MT_SET_ATTRIBUTE, MT_BY_FOLDER_AND_PATH, 0, 0},
    {SYS_utimensat, MT_SET_ATTRIBUTE, MT_BY_FOLDER_AND_PATH, 0, 0},
    {SYS_setxattr, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_lsetxattr, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_fsetxattr, MT_SET_ATTRIBUTE, MT_BY_DESCRIPTOR, 0, 0},
    {SYS_removexattr, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_lremovexattr, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_fremovexattr, MT_SET_ATTRIBUTE, MT_BY_DESCRIPTOR, 0, 0},
#ifdef SYS_open /* Newer processors have only the calls above. */
    {SYS_open, MT_OPEN, MT_BY_PATH, 1, 2},
    {SYS_creat, MT_OPEN, MT_BY_PATH, 0, 1},
    {SYS_mkdir, MT_MAKE_FOLDER, MT_BY_PATH, 0, 1},
    {SYS_unlink, MT_REMOVE, MT_BY_PATH, 0, 0},
    {SYS_rmdir, MT_REMOVE_FOLDER, MT_BY_PATH, 0, 0},
    {SYS_rename, MT_RENAME, MT_BY_PATH, 0, 0},
    {SYS_link, MT_LINK, MT_BY_PATH, 0, 0},
    {SYS_chmod, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_chown, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_lchown, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_utime, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
    {SYS_utimes, MT_SET_ATTRIBUTE, MT_BY_PATH, 0, 0},
#endif
    {0},
};

typedef enum {
    PROTECTED, /* Landlock refuses a change */
    OPEN,      /* Landlock allows it, or the call fails by itself */
    OF_RUN,
    SHARED,
} protection;

typedef struct {
    char path[PATH_MAX]; /* absolute, with no links */
    protection protection;
} target;

/* The entries of /dev/shm that the job has made. */
static MT_LIST(char *) made;

static char **made_entry_above(const char *path) {
    MT_EACH(entry, made)
        if (mt_is_within(path, *entry))
            return entry;
    return NULL;
}

bool mt_is_made_by_job(const char *path) {
    return made_entry_above(path);
}

static bool exists(const char *path) {
    return lstat(path, &(struct stat){0}) == 0;
}

static bool is_shared_memory_of_job(const char *path) {
    return mt_starts_with(path, SHARED_MEMORY) &&
           (made_entry_above(path) || (!strchr(path + strlen(SHARED_MEMORY), '/') && !exists(path)));
}

static void update_made(const char *path) {
    char **entry = made_entry_above(path);
    if (!entry && exists(path)) {
        *MT_APPEND(made) = strdup(path);
    } else if (entry && !exists(*entry)) {
        free(*entry);
        *entry = made.items[--made.count];
    }
}

void mt_remove_shared_memory(void) {
    MT_EACH(entry, made)
        mt_remove_tree(*entry);
}

/* False if not even the path's folder exists. */
static bool resolve(char *path, bool follows_last, char real[PATH_MAX]) {
    if (follows_last && realpath(path, real))
        return true;
    for (char *end = strchr(path, '\0'); end > path + 1 && end[-1] == '/';)
        *--end = '\0';
    char *slash = strrchr(path, '/'), folder[PATH_MAX];
    *slash = '\0';
    return realpath(slash == path ? "/" : path, folder) &&
           snprintf(real, PATH_MAX, "%s/%s", folder[1] ? folder : "", slash + 1) < PATH_MAX;
}

/* The call's first path, or its second. */
static void find_target(const mt_sandbox *sandbox, const mt_file_call *kind, const mt_trapped_call *call,
                        int which, target *found) {
    bool has_folder = kind->naming != MT_BY_PATH;
    const uint64_t *given = call->arguments + which * (1 + has_folder);
    int folder = has_folder ? (int)given[0] : AT_FDCWD;
    uint64_t at = kind->naming == MT_BY_DESCRIPTOR ? 0 : given[has_folder];
    char name[PATH_MAX] = "", path[PATH_MAX + 64];
    *found = (target){.path = "a file whose name memtrace may not read", PROTECTED};
    if (at && !mt_read_caller(call, at, name, sizeof name - 1))
        return;
    bool is_own = mt_starts_with(name, "/proc/self/");
    if (is_own)
        snprintf(path, sizeof path, "/proc/%d%s", call->thread, name + strlen("/proc/self"));
    else if (name[0] == '/')
        snprintf(path, sizeof path, "%s", name);
    else if (folder == AT_FDCWD)
        snprintf(path, sizeof path, "/proc/%d/cwd/%s", call->thread, name);
    else
        snprintf(path, sizeof path, "/proc/%d/fd/%d%s%s", call->thread, folder, *name ? "/" : "", name);
    bool follows = kind->change == MT_OPEN || kind->change == MT_TRUNCATE || kind->change == MT_SET_ATTRIBUTE;
    bool is_of_streams = mt_starts_with(name, "/dev/std") || mt_starts_with(name, "/dev/fd/");
    bool is_found = resolve(path, follows, found->path);
    /* An attach hands the job its folder as a descriptor. */
    bool is_of_run = mt_starts_with(name, MT_BROKERED_ROOT "/") || (is_own && strstr(name, MT_TRACE_SUFFIX));
    if (is_found && is_of_run)
        found->protection = OF_RUN;
    else if (!is_found || (is_of_streams && kind->change == MT_OPEN) ||
             mt_is_within_any(found->path, &sandbox->writable) ||
             mt_is_within(found->path, sandbox->scratch) || mt_is_within(found->path, "/proc") ||
             (mt_is_within(found->path, "/dev") && !mt_starts_with(found->path, SHARED_MEMORY)))
        found->protection = OPEN;
    else if (is_shared_memory_of_job(found->path))
        found->protection = SHARED;
}

static int make_change(const mt_file_call *kind, const mt_trapped_call *call, int flags, const target *first,
                       const target *second) {
    uint64_t value = call->arguments[kind->value];
    mode_t mode = (mode_t)value & 0777;
    if (kind->change == MT_OPEN || kind->change == MT_MAKE_FOLDER)
        umask((mode_t)strtoul(mt_status_of(call->thread, "Umask"), NULL, 8));
    switch (kind->change) {
    case MT_OPEN: /* The guardian must not wait at a pipe. */
        return open(first->path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode);
    case MT_MAKE_FOLDER:
        return mkdir(first->path, mode);
    case MT_REMOVE:
        return unlinkat(AT_FDCWD, first->path, flags);
    case MT_REMOVE_FOLDER:
        return rmdir(first->path);
    case MT_RENAME:
        return renameat2(AT_FDCWD, first->path, AT_FDCWD, second->path, (unsigned)flags);
    case MT_LINK:
        return link(first->path, second->path);
    default:
        return truncate(first->path, (off_t)value);
    }
}

/* mkdir -p tries every folder on the way, and rm -f files that are not there. */
static bool fails_anyway(const mt_file_call *kind, int flags, const char *path) {
    if (kind->change == MT_MAKE_FOLDER)
        return exists(path);
    return !(kind->change == MT_OPEN && (flags & O_CREAT)) && !exists(path);
}

mt_trap_verdict mt_judge_file_call(const mt_sandbox *sandbox, const mt_file_call *kind,
                                   const mt_trapped_call *call) {
    int flags = kind->flags               ? (int)call->arguments[kind->flags]
                : kind->change == MT_OPEN ? O_WRONLY | O_CREAT | O_TRUNC
                                          : 0;
    target first, second;
    find_target(sandbox, kind, call, 0, &first);
    second = first;
    if (kind->change == MT_RENAME || kind->change == MT_LINK)
        find_target(sandbox, kind, call, 1, &second);

    const target *refused = second.protection == PROTECTED  ? &second
                            : first.protection == PROTECTED ? &first
                                                            : NULL;
    if (refused && !fails_anyway(kind, flags, first.path))
        mt_report_refusal(sandbox, refused->path);
    if (refused && kind->change == MT_SET_ATTRIBUTE)
        return (mt_trap_verdict){.kind = MT_GIVE_RESULT, .value = exists(first.path) ? -EACCES : -ENOENT};
    if (refused || kind->change == MT_SET_ATTRIBUTE || first.protection == OPEN || second.protection == OPEN)
        return (mt_trap_verdict){.kind = MT_LET_THROUGH};

    int result = make_change(kind, call, flags, &first, &second);
    if (result < 0)
        return (mt_trap_verdict){.kind = MT_GIVE_RESULT, .value = -errno};
    if (first.protection == SHARED)
        update_made(first.path);
    if (second.protection == SHARED)
        update_made(second.path);
    return (mt_trap_verdict){kind->change == MT_OPEN ? MT_GIVE_FILE : MT_GIVE_RESULT, result,
                             flags & O_CLOEXEC};
}

/* Each of the sandbox's layers is a filesystem of its own, and without root a layer cannot rename a folder
 * that lies below it. Both fail with EXDEV where the real filesystem would not, so the move is made file by
 * file. */
#include "base/file_copy.h"
#include "vgpu/sandbox/library.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int folder;
    const char *path;
} name;

static int move(name from, name to, unsigned flags);

static bool copy_link(name from, name to) {
    char target[PATH_MAX] = "";
    return readlinkat(from.folder, from.path, target, sizeof target - 1) > 0 &&
           symlinkat(target, to.folder, to.path) == 0;
}

/* By way of a draft, so that a failure leaves the file that was to be replaced. */
static bool move_file(name from, name to, const struct stat *status) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.moving-%d", to.path, getpid());
    name draft = {to.folder, path};
    if ((S_ISLNK(status->st_mode) ? copy_link(from, draft)
                                  : mt_copy_file(from.folder, from.path, draft.folder, draft.path, status)) &&
        renameat(draft.folder, draft.path, to.folder, to.path) == 0)
        return unlinkat(from.folder, from.path, 0) == 0;
    int error = errno;
    unlinkat(draft.folder, draft.path, 0);
    errno = error;
    return false;
}

/* As with rename, the destination may be an empty folder. */
static bool move_folder(name from, name to, const struct stat *status) {
    if ((unlinkat(to.folder, to.path, AT_REMOVEDIR) != 0 && errno != ENOENT) ||
        mkdirat(to.folder, to.path, 0700) != 0)
        return false;
    int target = openat(to.folder, to.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fdopendir(openat(from.folder, from.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    bool is_moved = listing && target >= 0;
    for (const struct dirent *entry; is_moved && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            is_moved = move((name){dirfd(listing), entry->d_name}, (name){target, entry->d_name}, 0) == 0;
    is_moved = is_moved && fchmod(target, status->st_mode & 07777) == 0;
    if (listing)
        closedir(listing);
    if (target >= 0)
        close(target);
    return is_moved && unlinkat(from.folder, from.path, AT_REMOVEDIR) == 0;
}

HOOK(int, renameat2, (int from_folder, const char *from, int to_folder, const char *to, unsigned flags)) {
    return move((name){from_folder, from}, (name){to_folder, to}, flags);
}

static int move(name from, name to, unsigned flags) {
    if (TEMP_FAILURE_RETRY(NEXT(renameat2)(from.folder, from.path, to.folder, to.path, flags)) == 0)
        return 0;
    mt_report_failed_write(from.folder, from.path);
    struct stat status;
    if (errno != EXDEV || (flags & ~(unsigned)RENAME_NOREPLACE) ||
        (mt_file_protection)mt_sandbox_mark_of(0).files != MT_FILES_LAYERED ||
        fstatat(from.folder, from.path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    if (flags && fstatat(to.folder, to.path, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return -1;
    }
    errno = EXDEV;
    if (S_ISDIR(status.st_mode))
        return move_folder(from, to, &status) ? 0 : -1;
    return (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) && move_file(from, to, &status) ? 0 : -1;
}

__attribute__((visibility("default"))) int renameat(int from_folder, const char *from, int to_folder,
                                                    const char *to) {
    return move((name){from_folder, from}, (name){to_folder, to}, 0);
}

__attribute__((visibility("default"))) int rename(const char *from, const char *to) {
    return move((name){AT_FDCWD, from}, (name){AT_FDCWD, to}, 0);
}

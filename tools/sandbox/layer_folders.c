#include "tools/sandbox/layer_folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Each layer takes time to make, and a cluster's /home has thousands of folders. */
enum { MOST_CHILDREN = 64 };

typedef struct {
    const mt_sandbox *sandbox;
    mt_paths mounts;
    mt_layer_folders folders;
} search;

static bool is_kernels(const char *path) {
    return mt_is_within(path, "/proc") || mt_is_within(path, "/sys") ||
           (mt_is_within(path, "/dev") && !mt_is_within(path, "/dev/shm"));
}

static bool has_any(const mt_paths *paths, const char *folder, bool at, bool below) {
    for (size_t i = 0; i < paths->count; i++)
        if (mt_is_within(paths->items[i], folder) && (paths->items[i][strlen(folder)] ? below : at))
            return true;
    return false;
}

static void add_folder(search *all, const char *path) {
    for (size_t i = 0; i < all->folders.count; i++)
        if (strcmp(all->folders.items[i].path, path) == 0)
            return;
    struct statvfs system;
    if (mt_is_within_any(path, &all->sandbox->writable) || statvfs(path, &system) != 0 ||
        (system.f_flag & ST_RDONLY))
        return;
    int descriptor = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor >= 0)
        *MT_APPEND(all->folders) =
            (mt_layer_folder){path, descriptor, has_any(&all->mounts, path, false, true)};
}

static int may_be_folder(const struct dirent *entry) {
    return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(entry->d_name, ".") != 0 &&
           strcmp(entry->d_name, "..") != 0;
}

/* A layer would hide the mounts below it, so such a folder's children get one each. The top is "". */
static void find_folders(search *all, const char *folder) {
    if (is_kernels(folder))
        return;
    bool has_mounts_below = has_any(&all->mounts, folder, false, true);
    if (!has_mounts_below || has_any(&all->sandbox->likely, folder, true, false))
        add_folder(all, folder);
    struct dirent **children = NULL;
    int count = has_mounts_below ? scandir(mt_format("%s/", folder), &children, may_be_folder, NULL) : 0;
    for (int i = 0; i < count; i++) {
        const char *child = mt_format("%s/%s", folder, children[i]->d_name);
        if (count <= MOST_CHILDREN || has_any(&all->sandbox->likely, child, true, true))
            find_folders(all, child);
        free(children[i]);
    }
    free(children);
}

/* A write copies each folder above it into the layer, which in a user namespace only that folder's owner may
 * do. So a layer also begins at the lowest folder on the way that the user does not own, or just below that
 * if it has mounts. */
static const char *start_of_layer(const search *all, const char *path) {
    const char *start = NULL;
    struct stat status;
    for (const char *at = path; *at; at = mt_format("%.*s", (int)(strrchr(at, '/') - at), at)) {
        if (stat(at, &status) != 0 || !S_ISDIR(status.st_mode))
            continue;
        if (is_kernels(at) || has_any(&all->mounts, at, false, true))
            break;
        start = at;
        /* In a user namespace, other users' files seem to be nobody's. The last two tests cover running as
         * nobody. */
        if (status.st_uid != geteuid() || status.st_gid != getegid() || access(at, W_OK) != 0 ||
            (status.st_mode & S_ISVTX))
            break;
    }
    return start;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const mt_layer_folder *)a)->path, ((const mt_layer_folder *)b)->path);
}

mt_layer_folders mt_choose_layer_folders(const mt_sandbox *sandbox) {
    search all = {.sandbox = sandbox};
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        *MT_APPEND(all.mounts) = mt_intern(entry->mnt_dir);
    if (table)
        endmntent(table);
    if (all.mounts.count > 0) {
        find_folders(&all, "");
        find_folders(&all, "/dev/shm");
    }
    for (size_t i = 0; i < sandbox->likely.count && !sandbox->is_privileged; i++) {
        const char *start = start_of_layer(&all, sandbox->likely.items[i]);
        if (start)
            add_folder(&all, start);
    }
    MT_SORT(all.folders, by_path);
    free(all.mounts.items);
    return all.folders;
}

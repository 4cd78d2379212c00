#include "tools/sandbox/layers.h"

#include "base/file_copy.h"
#include "tools/sandbox/layer_folders.h"
#include "tools/sandbox/sockets.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Linux 5.12; older headers lack them. */
enum { OPEN_TREE_CALL = 428, MOVE_MOUNT_CALL = 429, MOUNT_SETATTR_CALL = 442 };
enum { READ_ONLY = 1, CLONE_TREE = 1, FROM_DESCRIPTOR = 4, WHOLE_TREE = 0x8000 };

enum { LARGEST_COPIED = 1 << 20 };

/* A real file or folder that is to show through the layers. */
typedef struct {
    const char *path;
    int tree;
} opening;

typedef MT_LIST(opening) openings;

static const char *path_of(int descriptor) {
    return mt_format("/proc/self/fd/%d", descriptor);
}

static bool set_read_only(const char *path, bool is_read_only, unsigned flags) {
    uint64_t attributes[4] = {is_read_only ? READ_ONLY : 0, is_read_only ? 0 : READ_ONLY};
    return syscall(MOUNT_SETATTR_CALL, AT_FDCWD, path, flags, attributes, sizeof attributes) == 0;
}

static bool enter_mount_namespace(void) {
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

/* As large as /dev/shm, whose layer it holds, and at least half of the RAM. */
static int make_ram_store(const mt_sandbox *sandbox) {
    const char *path = mt_format("%s/ram", sandbox->scratch);
    struct statfs shared = {0};
    statfs("/dev/shm", &shared);
    mkdir(path, 0700);
    const char *size = shared.f_blocks > (size_t)sysconf(_SC_PHYS_PAGES) / 2
                           ? mt_format("nr_blocks=%lu", shared.f_blocks)
                           : "";
    return mount("memtrace", path, "tmpfs", 0, size) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
}

static bool add_layer(const mt_sandbox *sandbox, const mt_layer_folder *over, const char *lower, int store,
                      size_t number) {
    struct stat status;
    const char *upper = mt_format("%s/%zu", path_of(store), number), *work = mt_format("%s.work", upper);
    if (fstat(over->descriptor, &status) != 0 || mkdir(upper, 0700) != 0 || mkdir(work, 0700) != 0 ||
        chmod(upper, (status.st_mode & 07777) | 0700) != 0 ||
        symlink(over->path, mt_format("%s" MT_LAYER_LINK, upper)) != 0)
        return false;
    /* volatile: or else the job's exit would wait until the scratch folder's whole disk had been synced. */
    const char *options = mt_format("lowerdir=%s,upperdir=%s,workdir=%s,volatile", lower, upper, work);
    /* Only the machine's root may rename a folder, or a large file, without a copy. */
    return (sandbox->is_privileged && chown(upper, status.st_uid, status.st_gid) == 0 &&
            mount("memtrace", over->path, "overlay", 0,
                  mt_format("%s,redirect_dir=on,metacopy=on", options)) == 0) ||
           mount("memtrace", over->path, "overlay", 0, mt_format("%s,userxattr", options)) == 0;
}

bool mt_can_add_layers(const mt_sandbox *sandbox) {
    int store = enter_mount_namespace() ? make_ram_store(sandbox) : -1;
    const char *path = mt_format("%s/ram/lower", sandbox->scratch);
    if (store < 0 || mkdir(path, 0700) != 0)
        return false;
    mt_layer_folder over = {.path = path, .descriptor = open(path, O_PATH | O_CLOEXEC)};
    return add_layer(sandbox, &over, path_of(over.descriptor), store, 0) && set_read_only(path, true, 0);
}

/* A layer cannot lie on a folder that has mounts below it, so it lies on a replica. That has the links and
 * the small files, and an empty entry for each of the others, which are listed to be mounted there. */
static bool make_replica(const mt_layer_folder *of, const char *replica, mt_paths *to_mount) {
    DIR *listing = mkdir(replica, 0700) == 0 ? opendir(path_of(of->descriptor)) : NULL;
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *from = mt_format("%s/%s", path_of(of->descriptor), entry->d_name);
        const char *to = mt_format("%s/%s", replica, entry->d_name);
        char target[PATH_MAX] = "";
        struct stat status;
        if (lstat(from, &status) != 0)
            continue;
        status.st_mode &= ~(mode_t)(S_ISUID | S_ISGID); /* A copy has another owner. */
        if ((S_ISLNK(status.st_mode) && readlink(from, target, sizeof target - 1) > 0 &&
             !symlink(target, to)) ||
            (S_ISREG(status.st_mode) && status.st_size <= LARGEST_COPIED &&
             mt_copy_file(AT_FDCWD, from, AT_FDCWD, to, &status)))
            continue;
        if ((S_ISDIR(status.st_mode) ? mkdir(to, 0700) : mknod(to, S_IFREG | 0600, 0)) == 0)
            *MT_APPEND(*to_mount) = mt_intern(entry->d_name);
    }
    closedir(listing);
    return true;
}

/* Layers are kept on disk, since a checkpoint is large. Those of shared memory are in RAM, as are all where
 * the disk's filesystem cannot hold one. */
static bool cover(const mt_sandbox *sandbox, const mt_layer_folder *over, int disk, int ram, size_t number) {
    const char *lower = over->has_mounts_below ? mt_format("%s/%zu.replica", path_of(ram), number)
                                               : path_of(over->descriptor);
    mt_paths to_mount = {0};
    bool is_covered =
        (!over->has_mounts_below || make_replica(over, lower, &to_mount)) &&
        ((!mt_is_within(over->path, "/dev/shm") && add_layer(sandbox, over, lower, disk, number)) ||
         add_layer(sandbox, over, lower, ram, number));
    for (size_t i = 0; i < to_mount.count && is_covered; i++)
        mount(mt_format("%s/%s", path_of(over->descriptor), to_mount.items[i]),
              mt_format("%s/%s", over->path, to_mount.items[i]), NULL, MS_BIND | MS_REC, NULL);
    free(to_mount.items);
    return is_covered;
}

/* So that not even a program with a driver of its own reaches a real card, or another machine by RDMA. */
static void hide_devices(const char *pattern) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        mount("/dev/null", found.gl_pathv[i], NULL, MS_BIND, NULL);
    globfree(&found);
}

/* A server's socket cannot be reached through a layer. Those that no layer covers are hidden here. */
static void hide_sockets(const mt_sandbox *sandbox, const mt_paths *sockets) {
    struct statfs system;
    for (size_t i = 0; i < sockets->count; i++)
        if (statfs(sockets->items[i], &system) == 0 &&
            (system.f_type != OVERLAYFS_SUPER_MAGIC ||
             mt_is_within_any(sockets->items[i], &sandbox->writable)))
            mount("/dev/null", sockets->items[i], NULL, MS_BIND, NULL);
}

/* Shows the job a file of names with one more line, if no line has that word yet. */
static void add_name(const char *path, const char *word, const char *line, int store) {
    FILE *in = fopen(path, "re");
    const char *copy = mt_format("%s/%s", path_of(store), basename(path));
    FILE *out = in ? fopen(copy, "we") : NULL;
    bool is_there = false;
    char *text = NULL;
    for (size_t size = 0; out && getline(&text, &size, in) > 0;) {
        fputs(text, out);
        text[strcspn(text, "#")] = '\0';
        for (char *rest = text, *each; (each = strsep(&rest, " \t:\n"));)
            is_there |= strcmp(each, word) == 0;
    }
    free(text);
    if (in)
        fclose(in);
    if (out && (fprintf(out, "\n%s\n", line) > 0) + (fclose(out) == 0) == 2 && !is_there)
        mount(copy, path, NULL, MS_BIND, NULL);
}

/* On a cluster, servers that the job cannot reach may be all that know the host's name and the user's. */
static void add_own_names(const struct passwd *user, int store) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    add_name("/etc/hosts", host, mt_format("127.0.0.1 %s", host), store);
    if (user)
        add_name("/etc/passwd", user->pw_name,
                 mt_format("%s:x:%u:%u::%s:%s", user->pw_name, user->pw_uid, user->pw_gid, user->pw_dir,
                           user->pw_shell),
                 store);
}

static void keep_open(openings *all, const mt_paths *paths) {
    for (size_t i = 0; i < paths->count; i++)
        *MT_APPEND(*all) = (opening){paths->items[i], (int)syscall(OPEN_TREE_CALL, AT_FDCWD, paths->items[i],
                                                                   CLONE_TREE | WHOLE_TREE | O_CLOEXEC)};
}

/* False if one of the first `needed` could not be shown. */
static bool show(const openings *all, size_t needed) {
    for (size_t i = 0; i < all->count; i++) {
        const opening *each = &all->items[i];
        if (syscall(MOVE_MOUNT_CALL, each->tree, "", AT_FDCWD, each->path, FROM_DESCRIPTOR) != 0 &&
            i < needed)
            return false;
        close(each->tree);
    }
    return true;
}

bool mt_add_layers(const mt_sandbox *sandbox, int *ram_store) {
    if (!enter_mount_namespace())
        return false;
    const struct passwd *user = getpwuid(geteuid());
    mt_paths sockets = mt_server_socket_files((pid_t)sandbox->mark.guardian), layered = {0};
    openings real = {0};
    keep_open(&real, &sandbox->writable);
    if (!sandbox->mark.is_offline)
        keep_open(&real, &sockets);

    mt_layer_folders folders = mt_choose_layer_folders(sandbox);
    int disk = open(sandbox->scratch, O_PATH | O_CLOEXEC);
    *ram_store = make_ram_store(sandbox);
    for (size_t i = 0; i < folders.count; i++) {
        if (cover(sandbox, &folders.items[i], disk, *ram_store, i))
            *MT_APPEND(layered) = folders.items[i].path;
        close(folders.items[i].descriptor);
    }
    hide_devices("/dev/nvidia*");
    if (sandbox->mark.is_offline) {
        hide_devices("/dev/infiniband/*");
        add_own_names(user, *ram_store);
    }
    bool is_done = set_read_only("/", true, WHOLE_TREE);
    for (size_t i = 0; i < layered.count; i++)
        set_read_only(layered.items[i], false, 0);
    set_read_only("/proc", false, 0);
    is_done = is_done && show(&real, sandbox->writable.count);
    if (is_done && sandbox->mark.is_offline)
        hide_sockets(sandbox, &sockets);
    free(sockets.items);
    free(layered.items);
    free(real.items);
    free(folders.items);
    return is_done && chdir(sandbox->here) == 0;
}

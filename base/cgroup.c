#include "base/cgroup.h"

#include "base/kernel_text.h"
#include "base/list.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX

enum { LONGEST_FILE = 8192 };

static bool has_word(const char *list, const char *word) {
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ',') && strchr(",:\n", at[strlen(word)]))
            return true;
    return false;
}

/* Returns the cgroup's version. Lines are ID:CONTROLLERS:PATH; where both are mounted, memory is version
 * 1's. */
static int read_membership(const char *process, char path[PATH_MAX]) {
    char text[LONGEST_FILE], *rest = text;
    mt_read_text(process, "cgroup", text, sizeof text);
    int version = 0;
    for (char *line; version != 1 && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || has_word(controllers, "memory"))) {
            version = *controllers ? 1 : 2;
            snprintf(path, PATH_MAX, "%s", line);
        }
    }
    return version;
}

static bool is_mount_of(const char *line, int version) {
    const char *kind = strstr(line, version == 1 ? " - cgroup " : " - cgroup2 ");
    return kind && (version == 2 || has_word(strrchr(kind, ' ') + 1, "memory"));
}

/* Returns the length of the mount point, with which the folder begins. A container's mount may show only a
 * part of the tree, and the path may be the host's. */
static size_t find_folder(const char *process, char folder[PATH_MAX]) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/mountinfo", process);
    mt_lines mounts = {.file = open(path, O_RDONLY | O_CLOEXEC)};
    if (mounts.file < 0)
        return 0;
    int version = read_membership(process, path);
    size_t top = 0;
    for (char *line; version && !top && (line = mt_next_line(&mounts));) {
        if (!is_mount_of(line, version))
            continue;
        char *rest = line;
        for (int skipped = 0; skipped < 3; skipped++)
            strsep(&rest, " ");
        const char *root = strsep(&rest, " "), *point = strsep(&rest, " ");
        if (!point)
            continue;
        size_t shown = strcmp(root, "/") == 0 ? 0 : strlen(root);
        bool is_within = strncmp(path, root, shown) == 0 && path[shown] == '/' && path[shown + 1];
        if (snprintf(folder, PATH_MAX, "%s%s", point, is_within ? path + shown : "") < PATH_MAX)
            top = strlen(point);
    }
    close(mounts.file);
    return top;
}

static bool go_up(char *folder, size_t top) {
    if (strlen(folder) <= top)
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

static uint64_t limit_of(const char *folder) {
    char text[32];
    if (!mt_read_text(folder, "memory.max", text, sizeof text))
        mt_read_text(folder, "memory.limit_in_bytes", text, sizeof text);
    uint64_t limit = strtoull(text, NULL, 10);
    return limit && limit < UINT64_C(1) << 62 ? limit : NO_LIMIT;
}

bool mt_is_memory_cgroup(const char *folder) {
    char probe[2];
    return mt_read_text(folder, "memory.stat", probe, sizeof probe) ||
           mt_read_text(folder, "memory.limit_in_bytes", probe, sizeof probe) ||
           mt_read_text(folder, "memory.max", probe, sizeof probe);
}

void mt_find_cgroup(const char *process, mt_cgroup *cgroup) {
    const char *named = getenv(MT_CGROUP_VARIABLE);
    char folder[PATH_MAX] = "";
    bool is_named = named && mt_is_memory_cgroup(named) && realpath(named, folder);
    size_t top = is_named ? strlen(folder) : find_folder(process, folder);
    bool is_found = top > 0;
    while (is_found && !mt_is_memory_cgroup(folder))
        is_found = go_up(folder, top);
    *cgroup->own = *cgroup->limiting = '\0';
    if (!is_found)
        return;
    memcpy(cgroup->own, folder, PATH_MAX);
    memcpy(cgroup->limiting, folder, PATH_MAX);
    while (go_up(folder, top))
        if (limit_of(folder) < limit_of(cgroup->limiting))
            memcpy(cgroup->limiting, folder, PATH_MAX);
}

uint64_t mt_cgroup_inode(const char *folder) {
    struct stat status;
    return stat(*folder ? folder : "/proc", &status) == 0 ? status.st_ino : 0;
}

uint64_t mt_oom_kills(const char *folder) {
    char text[LONGEST_FILE];
    if (!*folder || !(mt_read_text(folder, "memory.events", text, sizeof text) ||
                      mt_read_text(folder, "memory.oom_control", text, sizeof text)))
        mt_read_text("/proc", "vmstat", text, sizeof text);
    return mt_number_after(text, "oom_kill");
}

static void sample_machine(mt_host_sample *sample) {
    char text[LONGEST_FILE];
    mt_read_text("/proc", "meminfo", text, sizeof text);
    sample->limit = mt_number_after(text, "MemTotal:");
    sample->room = mt_number_after(text, "MemAvailable:");
    sample->shared_cache = mt_number_after(text, "Shmem:");
    sample->page_cache =
        mt_less(mt_number_after(text, "Buffers:") + mt_number_after(text, "Cached:"), sample->shared_cache);
}

/* Returns what the cgroup holds and cannot drop. */
static uint64_t read_statistics(const char *text, mt_host_sample *sample) {
    bool is_first_version = mt_text_after(text, "total_cache") != NULL;
    sample->shared_cache = mt_number_after(text, is_first_version ? "total_shmem" : "shmem");
    sample->page_cache =
        mt_less(mt_number_after(text, is_first_version ? "total_cache" : "file"), sample->shared_cache);
    return mt_number_after(text, is_first_version ? "total_rss" : "anon") + sample->shared_cache;
}

/* gVisor has no memory.stat. Its usage includes the page cache, which the machine's figure then gives. */
static uint64_t read_usage(const char *folder, const mt_host_sample *sample) {
    char text[32];
    if (!mt_read_text(folder, "memory.current", text, sizeof text))
        mt_read_text(folder, "memory.usage_in_bytes", text, sizeof text);
    return mt_less(strtoull(text, NULL, 10), sample->page_cache);
}

void mt_sample_cgroup(const mt_cgroup *cgroup, mt_host_sample *sample) {
    sample_machine(sample);
    sample->oom_kills = mt_oom_kills(cgroup->own);
    if (!*cgroup->limiting)
        return;
    char text[LONGEST_FILE];
    uint64_t used = mt_read_text(cgroup->limiting, "memory.stat", text, sizeof text)
                        ? read_statistics(text, sample)
                        : read_usage(cgroup->limiting, sample);

    /* Version 1 also gives the limits of parent cgroups, which a container cannot see. */
    uint64_t limit = limit_of(cgroup->limiting),
             inherited = mt_number_after(text, "hierarchical_memory_limit");
    limit = inherited && inherited < limit ? inherited : limit;
    if (limit < sample->limit) {
        sample->limit = limit;
        sample->room = mt_smaller(mt_less(limit, used), sample->room);
    }
}

#include "tools/top/running_jobs.h"

#include "base/keys.h"
#include "base/run_folder.h"
#include "report/render/terminal.h"
#include "tools/attach/process.h"
#include "tools/launch.h"
#include "trace/format.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_COMMAND = 50, MOST_LISTED = 16 };

typedef struct {
    const char *run;
    pid_t pid; /* the first that records there */
} job;

typedef struct {
    MT_LIST(job) list;
    mt_keys folders;
} jobs;

static bool is_ours(pid_t pid) {
    struct stat status;
    return pid != getpid() && stat(mt_format("/proc/%d", pid), &status) == 0 &&
           (status.st_uid == geteuid() || geteuid() == 0);
}

/* A process in a container has the folder under another root. */
static void add_job(jobs *to, pid_t pid, const char *folder) {
    struct stat status;
    if (stat(folder, &status) != 0 && stat(folder = mt_format("/proc/%d/root%s", pid, folder), &status) != 0)
        return;
    const uint64_t identity[] = {status.st_dev, status.st_ino};
    if (mt_is_new_key(&to->folders, identity, sizeof identity))
        *MT_APPEND(to->list) = (job){folder, pid};
}

/* NULL if it has none mapped. */
static const char *folder_of_trace(const mt_mappings *mappings) {
    MT_EACH(mapping, *mappings)
        if (*mapping->path == '/' && mt_ends_with(mapping->path, MT_TRACE_SUFFIX))
            return mt_format("%.*s", (int)mt_larger(strrchr(mapping->path, '/') - mapping->path, 1),
                             mapping->path);
    return NULL;
}

/* NULL unless it has the library, and was told where to record from its start. */
static const char *folder_in_environment(pid_t pid, const mt_mappings *mappings) {
    bool has_library = false, is_dormant = false;
    MT_EACH(mapping, *mappings)
        has_library |= mt_ends_with(mapping->path, "/" MT_LIBRARY_NAME);
    char **environment = has_library ? mt_first_environment(pid) : NULL;
    const char *folder = NULL;
    for (char **each = environment; each && *each; each++) {
        is_dormant |= strcmp(*each, "MEMTRACE_DORMANT=1") == 0;
        if (mt_starts_with(*each, MT_OUTPUT_VARIABLE "=/"))
            folder = mt_intern(strchr(*each, '/'));
    }
    free((void *)environment);
    return is_dormant ? NULL : folder;
}

static mt_error choose(const jobs *found, const char **run) {
    if (found->list.count == 0)
        return "no job of yours is recording on this host. Start one with memtrace run, or name a run's "
               "folder, as "
               "in memtrace top out.";
    *run = found->list.items->run;
    if (found->list.count == 1)
        return NULL;
    fprintf(stderr, "%8s  %-*s  %s\n", "PID", LONGEST_COMMAND, "COMMAND", "RUN");
    MT_EACH(each, *MT_FIRST(found->list, MOST_LISTED))
        fprintf(stderr, "%8d  %-*s  %s\n", each->pid, LONGEST_COMMAND,
                mt_fitted(mt_command_of(each->pid), LONGEST_COMMAND), mt_printable(mt_quoted(each->run)));
    return mt_format("%zu jobs are recording. Name the run of one, as in memtrace top %s", found->list.count,
                     mt_quoted(*run));
}

/* A job that has no trace mapped is still starting, or is on a filesystem without mmap; or it is only a
 * daemon that an old job left behind. So those count only if there is no other. */
mt_error mt_find_running_job(const char **run) {
    jobs writing = {0}, starting = {0};
    mt_pids pids = mt_pids_in("/proc");
    MT_EACH(pid, pids) {
        mt_mappings mappings = {0};
        const char *folder;
        if (!is_ours(*pid) || !mt_read_mappings(*pid, &mappings))
            continue;
        if ((folder = folder_of_trace(&mappings)))
            add_job(&writing, *pid, folder);
        else if ((folder = folder_in_environment(*pid, &mappings)))
            add_job(&starting, *pid, folder);
        free(mappings.items);
    }
    mt_error error = choose(writing.list.count > 0 ? &writing : &starting, run);
    free(pids.items);
    free(writing.list.items);
    free(starting.list.items);
    mt_keys_free(&writing.folders);
    mt_keys_free(&starting.folders);
    return error;
}

/* How a process learns that it is in the sandbox of `memtrace vgpu` or `memtrace fit`, and how the run's
 * files get out of it. Nothing here allocates or takes a lock, so a signal handler may call it.
 *
 * The mark is a value of RLIMIT_LOCKS. Linux ignores that limit, every descendant inherits it, and unlike a
 * variable it survives `env -i`. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef enum {
    MT_FILES_OPEN,      /* writes are real */
    MT_FILES_LAYERED,   /* writes go to layers, which are thrown away */
    MT_FILES_READ_ONLY, /* writes are refused */
} mt_file_protection;

typedef struct {
    uint64_t guardian : 32; /* the pid of the process that serves the sandbox from outside */
    uint64_t salt : 23;     /* tells apart guardians that have one pid in different containers */
    uint64_t files : 2;     /* an mt_file_protection */
    uint64_t is_offline : 1;
    uint64_t lets_runs_out : 1; /* any run that the job records is really written */
    uint64_t tag : 5;           /* tells a mark from a limit that someone meant */
} mt_sandbox_mark;

/* With MT_FILES_READ_ONLY, the guardian makes the changes to paths that begin with this. */
#define MT_BROKERED_ROOT "/proc/self/root"

/* All zeros outside a sandbox. Pid 0 is this process. */
mt_sandbox_mark mt_sandbox_mark_of(pid_t pid);

bool mt_set_sandbox_mark(mt_sandbox_mark mark);

/* A path to a run's folder through which changes are real, even in a sandbox. The folder need not exist.
 * Returns `folder` itself where there is no need or no way, and else `room`. Only a run's own files may be
 * written there. */
const char *mt_real_run_folder(const char *folder, char room[PATH_MAX]);

/* The user's name for a path that mt_real_run_folder gave, or for one below it. */
const char *mt_path_for_user(const char *path);

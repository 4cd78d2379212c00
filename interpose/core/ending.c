#include "interpose/core/ending.h"

#include "interpose/core/abi.h"
#include "interpose/core/cap.h"
#include "interpose/core/flusher.h"
#include "trace/cgroup.h"
#include "trace/process.h"
#include "trace/run_folder.h"
#include "trace/sandbox_mark.h"
#include "trace/stamps.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *_Atomic own_trace;
static _Atomic pid_t owner;

/* Found at load: these are called in signal handlers and after vfork, where the loader must not be. */
static void (*real_exit)(int status);
static int (*real_kill)(pid_t target, int signal);

void mt_prepare_ending(void) {
    real_exit = dlsym(RTLD_NEXT, "_exit");
    real_kill = dlsym(RTLD_NEXT, "kill");
}

void mt_note_own_trace(const char *path) {
    own_trace = path;
    owner = getpid();
}

void hook_exit(int status) MT_EXPORT_AS("_exit");
void hook_exit(int status) {
    const char *path = own_trace;
    if (path && owner == getpid()) { /* After vfork, the memory is still the parent's. */
        mt_await_flusher();
        mt_discard_draft();
        mt_stamp_trace(path, (mt_stamps){.quick_exit = (uint8_t)status + 1U});
    }
    if (real_exit)
        real_exit(status);
    syscall(SYS_exit_group, status);
}

static bool is_target(long pid, long target) {
    return target > 0 ? pid == target : getpgid((pid_t)pid) == (target ? -target : getpgrp());
}

int hook_kill(pid_t target, int signal) MT_EXPORT_AS("kill");
int hook_kill(pid_t target, int signal) {
    bool asks_to_stop = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
    const char *folder = asks_to_stop ? getenv(MT_OUTPUT_VARIABLE) : NULL;
    if (folder) {
        int saved_errno = errno;
        char room[PATH_MAX];
        mt_stamp_run(mt_real_run_folder(folder, room), is_target, target,
                     (mt_stamps){.stop_signal = (uint32_t)signal});
        errno = saved_errno;
    }
    if (signal && (target <= 0 || target == getpid()))
        mt_await_flusher();
    return real_kill ? real_kill(target, signal) : (int)syscall(SYS_kill, target, signal);
}

int hook_killpg(pid_t group, int signal) MT_EXPORT_AS("killpg");
int hook_killpg(pid_t group, int signal) {
    if (group >= 0)
        return hook_kill(-group, signal);
    errno = EINVAL;
    return -1;
}

static bool is_gone(long pid, long unused) {
    (void)unused;
    return mt_process_start_time(pid) == 0;
}

void mt_witness_kills(void) {
    static char room[PATH_MAX];
    const char *folder = mt_real_run_folder(getenv(MT_OUTPUT_VARIABLE), room);
    if (!folder || access(folder, W_OK) != 0)
        return;
    static mt_cgroup cgroup;
    mt_find_cgroup("/proc/self", &cgroup);
    mt_stamps seen = {.cgroup = mt_cgroup_inode(cgroup.own), .oom_kills = mt_oom_kills(cgroup.own)};
    if (seen.oom_kills > 0)
        mt_stamp_run(folder, is_gone, 0, seen);
}

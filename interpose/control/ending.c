#include "interpose/control/ending.h"

#include "base/cgroup.h"
#include "base/command.h"
#include "base/notes.h"
#include "base/process.h"
#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/control/oom_answer.h"
#include "interpose/control/size_limit.h"
#include "interpose/runtime/flusher.h"
#include "interpose/runtime/notices.h"
#include "trace/exit_info.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *_Atomic own_trace;
static _Atomic pid_t owner;
static mt_command command;
static char command_folder[PATH_MAX];

/* Found at load: these are called in signal handlers and after vfork, where the loader must not be. */
static void (*real_exit)(int status), (*real_quick_exit)(int status);
static int (*real_kill)(pid_t target, int signal);

void mt_prepare_ending(void) {
    real_exit = dlsym(RTLD_NEXT, "_exit");
    real_quick_exit = dlsym(RTLD_NEXT, "quick_exit");
    real_kill = dlsym(RTLD_NEXT, "kill");
    command = mt_announced_command();
    const char *folder = getenv(MT_OUTPUT_VARIABLE);
    if (folder && command.pid == getpid())
        snprintf(command_folder, sizeof command_folder, "%s", folder);
}

static bool is_process(long pid, long wanted) {
    return pid == wanted;
}

/* With no trace of its own, the command may still have one from before it called exec. */
void mt_note_exit(int status) {
    if (own_trace || !*command_folder || command.pid != getpid() || !mt_is_command_alive(command))
        return;
    char room[PATH_MAX];
    mt_write_exit_info_in_run(mt_real_run_folder(command_folder, room), is_process, command.pid,
                              (mt_exit_info){.quick_exit = (uint8_t)status + 1U});
    if ((uint8_t)status == 0)
        return;
    char text[8];
    snprintf(text, sizeof text, "%u\n", (uint8_t)status);
    mt_write_note(command_folder, MT_NOTE_FAILURE, text);
}

void mt_note_own_trace(const char *path) {
    own_trace = path;
    owner = getpid();
}

static void before_quick_exit(int status) {
    const char *path = own_trace;
    if (path && owner == getpid()) { /* After vfork, the memory is still the parent's. */
        mt_await_flusher();
        mt_discard_draft();
        mt_write_exit_info(path, (mt_exit_info){.quick_exit = (uint8_t)status + 1U});
        if ((uint8_t)status != 0)
            mt_answer_oom(status, true);
    }
    mt_note_exit(status);
}

MT_EXPORT_AS("_exit", void hook_exit(int status)) {
    before_quick_exit(status);
    if (real_exit)
        real_exit(status);
    syscall(SYS_exit_group, status);
}

MT_EXPORT_AS("_Exit", void hook_standard_exit(int status)) {
    hook_exit(status);
}

MT_EXPORT_AS("quick_exit", void hook_quick_exit(int status)) {
    before_quick_exit(status);
    if (real_quick_exit)
        real_quick_exit(status);
    syscall(SYS_exit_group, status);
}

static bool is_target(long pid, long target) {
    return target > 0 ? pid == target : getpgid((pid_t)pid) == (target ? -target : getpgrp());
}

/* Whether a process, or the leader of a group, is one that this process started. */
static bool is_own_offspring(pid_t target) {
    long pid = target < 0 ? -(long)target : target;
    return pid > 1 && pid != getpid() && mt_is_at_or_below(pid, getpid());
}

/* A job ends its own helpers with SIGKILL, so from an ancestor it counts as a request to stop, not as a
 * kill. */
static void write_stop_signal(const char *folder, pid_t target, int signal) {
    bool is_from_above = is_own_offspring(target);
    if (signal != SIGKILL || is_from_above)
        mt_write_exit_info_in_run(
            folder, is_target, target,
            (mt_exit_info){.stop_signal = (uint32_t)signal | (is_from_above ? MT_STOPPED_BY_ANCESTOR : 0)});
}

/* After Ctrl-C, Python and shells signal themselves. The status is noted as a shell would give it. */
static void note_if_fatal_to_self(pid_t target, int signal) {
    struct sigaction action;
    if (target == getpid() && sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        mt_note_exit(128 + signal);
}

MT_EXPORT_AS("kill", int hook_kill(pid_t target, int signal)) {
    bool asks_to_stop =
        signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT || signal == SIGKILL;
    const char *folder = asks_to_stop ? getenv(MT_OUTPUT_VARIABLE) : NULL;
    if (folder) {
        MT_KEEP_ERRNO;
        char room[PATH_MAX];
        write_stop_signal(mt_real_run_folder(folder, room), target, signal);
        note_if_fatal_to_self(target, signal);
    }
    if (signal && (target <= 0 || target == getpid()))
        mt_await_flusher();
    return real_kill ? real_kill(target, signal) : (int)syscall(SYS_kill, target, signal);
}

MT_EXPORT_AS("killpg", int hook_killpg(pid_t group, int signal)) {
    if (group >= 0)
        return hook_kill(-group, signal);
    errno = EINVAL;
    return -1;
}

static bool is_gone(long pid, long unused) {
    (void)unused;
    return mt_process_start_time(pid) == 0;
}

void mt_record_oom_kills(void) {
    static char room[PATH_MAX];
    const char *folder = mt_real_run_folder(getenv(MT_OUTPUT_VARIABLE), room);
    if (!folder || access(folder, W_OK) != 0)
        return;
    static mt_cgroup cgroup;
    mt_find_cgroup("/proc/self", &cgroup);
    mt_exit_info seen = {.cgroup = mt_cgroup_inode(cgroup.own), .oom_kills = mt_oom_kills(cgroup.own)};
    if (seen.oom_kills > 0)
        mt_write_exit_info_in_run(folder, is_gone, 0, seen);
}

static void reset_in_child(void) {
    mt_note_own_trace(NULL);
}
MT_LISTEN(forked, reset_in_child);

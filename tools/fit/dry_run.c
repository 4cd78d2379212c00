#include "tools/fit/dry_run.h"

#include "base/rank_list.h"
#include "base/run_folder.h"
#include "tools/fit/kept_folders.h"
#include "tools/fit/lone_rank.h"
#include "tools/fit/supervision.h"
#include "tools/launch.h"
#include "tools/sandbox/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What a child tells its parent, in one write. */
typedef struct {
    pid_t guardian;     /* from the command */
    mt_outcome outcome; /* from the supervisor */
    char error[PIPE_BUF / 2];
} message;

static bool tell_parent(int channel, message said, mt_error error) {
    snprintf(said.error, sizeof said.error, "%s", error ? error : "");
    return write(channel, &said, sizeof said) == sizeof said && !error;
}

/* Starts a child, and waits until it has told its outcome. */
static mt_error start(void (*become)(mt_dry_run *, int), mt_dry_run *dry_run, pid_t *child, message *said) {
    int ends[2];
    fflush(NULL);
    if (pipe2(ends, O_CLOEXEC) != 0 || (*child = fork()) < 0)
        return mt_format("cannot start the command (%s).", strerror(errno));
    if (*child == 0)
        become(dry_run, ends[1]);
    close(ends[1]);
    *said = (message){.error = MT_INTERRUPTED};
    while (read(ends[0], said, sizeof *said) < 0 && errno == EINTR)
        kill(*child, SIGTERM);
    close(ends[0]);
    return said->error[0] ? mt_intern(said->error) : NULL;
}

static void expand_segments(void) {
    bool has_newer = getenv("PYTORCH_ALLOC_CONF") && !getenv("PYTORCH_CUDA_ALLOC_CONF");
    const char *name = has_newer ? "PYTORCH_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF", *others = getenv(name);
    setenv(name,
           mt_format("%s%sexpandable_segments:True", others ? others : "", others && *others ? "," : ""), 1);
}

static _Noreturn void become_command(mt_dry_run *dry_run, int to_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pid_t guardian = 0;
    mt_name_kept_folders(&dry_run->permissions);
    mt_error error = mt_enter_machine(&dry_run->machine);
    error = error ? error : mt_preload(MT_LIBRARY_NAME, MT_BEFORE_OTHERS);
    error = error ? error : mt_enter_sandbox(&dry_run->permissions, dry_run->command, &guardian);
    if (!tell_parent(to_parent, (message){.guardian = guardian}, error))
        _exit(MT_EXIT_ERROR);
    setenv(MT_OUTPUT_VARIABLE, dry_run->folder, 1);
    setenv(MT_QUIET_VARIABLE, "1", 1);
    setenv(VGPU_LAZY_PINNING_VARIABLE, "1", 1); /* It is counted even so. */
    /* These are for vgpu/python/memtrace_vgpu. */
    setenv(MT_FIT_VARIABLE,
           dry_run->has_chosen_steps    ? "watch"
           : dry_run->keeps_loops_whole ? "steer"
                                        : "cut",
           1);
    setenv("MEMTRACE_FIT_RAN_OUT", dry_run->ran_out ? dry_run->ran_out : "", 1);
    setenv("MEMTRACE_VGPU_ROUTING", dry_run->is_skewed ? "skewed" : "even", 1);
    setenv("MEMTRACE_FIT_CHANGES", dry_run->changes ? dry_run->changes : "", 1);
    if (dry_run->expands_segments)
        expand_segments();
    unsetenv(MT_RANKS_VARIABLE);
    unsetenv(MT_DORMANT_VARIABLE);
    mt_become_lone_rank(dry_run);
    if (!dry_run->keeps_stdout)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    mt_exec_command(dry_run->command);
}

/* A process of its own, so that it is still there to end the job if `fit` is killed. */
static _Noreturn void become_supervisor(mt_dry_run *dry_run, int to_parent) {
    pid_t fit = getppid();
    mt_prepare_to_supervise();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    pid_t command = -1;
    message said = {0};
    mt_error start_error = start(become_command, dry_run, &command, &said);
    mt_error error = command > 0 ? mt_supervise(dry_run, command, said.guardian) : NULL;
    signal(SIGPIPE, SIG_IGN);
    tell_parent(to_parent, (message){.outcome = dry_run->outcome}, start_error ? start_error : error);
    if (getppid() != fit) /* Nobody is left to read the run. */
        mt_remove_tree(dry_run->temporary_run ? dry_run->temporary_run : dry_run->folder);
    _exit(0);
}

static void interrupt_wait(int number) {
    (void)number;
}

mt_error mt_do_dry_run(mt_dry_run *dry_run) {
    const struct sigaction interrupting = {.sa_handler = interrupt_wait};
    sigaction(SIGINT, &interrupting, NULL);
    sigaction(SIGTERM, &interrupting, NULL);
    sigaction(SIGHUP, &interrupting, NULL);
    pid_t supervisor = -1;
    message said = {0};
    mt_error error = start(become_supervisor, dry_run, &supervisor, &said);
    dry_run->outcome = said.outcome;
    if (supervisor > 0)
        waitpid(supervisor, NULL, 0);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    return error;
}

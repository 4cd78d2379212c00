#include "tools/fit/dry_run.h"

#include "tools/fit/supervision.h"
#include "tools/launch.h"
#include "trace/rank_list.h"
#include "trace/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* What the child says before it becomes the command, in one write. */
typedef struct {
    pid_t guardian;
    char error[PIPE_BUF - sizeof(pid_t)];
} outcome;

static _Noreturn void become_command(const mt_dry_run *dry_run, int to_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    outcome said = {0};
    mt_error error = mt_enter_machine(&dry_run->machine);
    error = error ? error : mt_preload(MT_LIBRARY_NAME, MT_BEFORE_OTHERS);
    error = error ? error : mt_enter_sandbox(&dry_run->permissions, dry_run->command, &said.guardian);
    snprintf(said.error, sizeof said.error, "%s", error ? error : "");
    if (write(to_parent, &said, sizeof said) != sizeof said || error)
        _exit(MT_EXIT_ERROR);
    setenv(MT_OUTPUT_VARIABLE, dry_run->folder, 1);
    setenv(MT_QUIET_VARIABLE, "1", 1);
    unsetenv(MT_RANKS_VARIABLE);
    unsetenv(MT_DORMANT_VARIABLE);
    if (!dry_run->keeps_stdout)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    mt_become(dry_run->command);
}

mt_error mt_do_dry_run(mt_dry_run *dry_run) {
    mt_prepare_to_supervise();
    fflush(NULL);
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return mt_format("cannot start the command (%s).", strerror(errno));
    if (child == 0)
        become_command(dry_run, ends[1]);
    close(ends[1]);
    outcome said = {0};
    bool has_failed = read(ends[0], &said, sizeof said) == sizeof said && said.error[0];
    close(ends[0]);
    mt_error error = mt_supervise(dry_run, child, said.guardian);
    return has_failed ? mt_intern(said.error) : error;
}

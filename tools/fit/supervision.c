#include "tools/fit/supervision.h"

#include "base/process.h"
#include "report/runs/run.h"
#include "tools/fit/enough.h"
#include "trace/exit_info.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* In microseconds. Looks grow rarer as they take longer, so that the job is left most of the machine. */
enum { TICK = 20000, REST_IN_LOOKS = 4 };

static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int number) {
    (void)number;
    is_interrupted = true;
}

void mt_prepare_to_supervise(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const struct sigaction noting = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &noting, NULL);
    sigaction(SIGTERM, &noting, NULL);
    sigaction(SIGHUP, &noting, NULL);
}

static bool is_anyone(long pid, long unused) {
    (void)pid, (void)unused;
    return true;
}

/* With SIGKILL, since a handler would save a checkpoint. Each one's children become ours in turn. */
static void end_descendants(pid_t guardian) {
    do {
        DIR *listing = opendir("/proc");
        mt_process_facts facts;
        for (const struct dirent *entry; listing && (entry = readdir(listing));) {
            long pid = strtol(entry->d_name, NULL, 10);
            if (pid > 0 && pid != guardian && mt_read_process(pid, &facts) && facts.parent == getpid())
                kill((pid_t)pid, SIGKILL);
        }
        if (listing)
            closedir(listing);
    } while (wait(NULL) > 0);
}

mt_error mt_supervise(mt_dry_run *dry_run, pid_t child, pid_t guardian) {
    int status = 0;
    bool has_ended = false;
    mt_watch watch = {0};
    for (long rest = 0; !is_interrupted && !(has_ended = waitpid(child, &status, WNOHANG) == child);
         rest -= TICK) {
        clock_t began = clock();
        if (rest <= 0 && mt_has_seen_enough(dry_run, &watch))
            break;
        rest = rest <= 0 ? REST_IN_LOOKS * (clock() - began) : rest;
        usleep(TICK);
    }
    if (!has_ended)
        mt_write_exit_info_in_run(dry_run->folder, is_anyone, 0, (mt_exit_info){.stop_signal = SIGTERM});
    end_descendants(guardian);
    bool was_cut = !is_interrupted && mt_cut_traces(dry_run, &watch, !has_ended);
    mt_follower_free(&watch.follower);
    if (is_interrupted)
        return MT_INTERRUPTED;
    dry_run->outcome.was_stopped = was_cut || !has_ended;
    dry_run->outcome.was_rising &= !has_ended;
    dry_run->outcome.status = was_cut || !has_ended ? 0
                              : WIFEXITED(status)   ? WEXITSTATUS(status)
                                                    : 128 + WTERMSIG(status);
    return NULL;
}

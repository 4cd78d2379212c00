#include "tools/fit/supervision.h"

#include "base/process.h"
#include "report/runs/run.h"
#include "tools/steps.h"
#include "trace/exit_info.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A job that skips each batch that does not fit would never make a step. */
enum { MOST_OOMS = 64 };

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

static uint64_t wanted_of(const mt_dry_run *dry_run, const mt_progress *progress) {
    return progress->counts_calls ? dry_run->calls : dry_run->steps;
}

static bool is_past_last_step(const mt_dry_run *dry_run, const mt_progress *progress) {
    return progress->finished + progress->has_next_begun > wanted_of(dry_run, progress);
}

/* A process that holds tensors but makes no step may be a slow rank, or a helper. The others wait for it a
 * while. */
static bool has_seen_enough(const mt_dry_run *dry_run, mt_follower *follower) {
    mt_paths traces = {0};
    mt_traces_in(dry_run->folder, &traces);
    bool is_any_past = false, is_any_far_past = false, is_any_behind = false, is_stuck = false;
    for (size_t i = 0; i < traces.count; i++) {
        mt_progress progress = mt_progress_of(follower, traces.items[i]);
        is_any_past |= is_past_last_step(dry_run, &progress);
        is_any_far_past |= progress.finished > 2 * wanted_of(dry_run, &progress) + MOST_OOMS;
        is_any_behind |= progress.uses_gpu && !is_past_last_step(dry_run, &progress);
        is_stuck |= progress.ooms >= MOST_OOMS;
    }
    free(traces.items);
    return (is_any_past && !is_any_behind) || is_any_far_past || is_stuck;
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

/* Returns whether any had gone on past its steps, after which nothing that it did counts. */
static bool cut_traces(const mt_dry_run *dry_run, mt_follower *follower) {
    mt_paths traces = {0};
    mt_traces_in(dry_run->folder, &traces);
    bool was_cut = false;
    for (size_t i = 0; i < traces.count; i++) {
        mt_progress progress = mt_progress_of(follower, traces.items[i]);
        if (is_past_last_step(dry_run, &progress)) {
            mt_keep_steps(follower, traces.items[i], wanted_of(dry_run, &progress), false);
            was_cut = true;
        }
    }
    free(traces.items);
    return was_cut;
}

mt_error mt_supervise(mt_dry_run *dry_run, pid_t child, pid_t guardian) {
    int status = 0;
    bool has_ended = false;
    mt_follower follower = {0};
    for (long rest = 0; !is_interrupted && !(has_ended = waitpid(child, &status, WNOHANG) == child);
         rest -= TICK) {
        clock_t began = clock();
        if (rest <= 0 && has_seen_enough(dry_run, &follower))
            break;
        rest = rest <= 0 ? REST_IN_LOOKS * (clock() - began) : rest;
        usleep(TICK);
    }
    if (!has_ended)
        mt_write_exit_info_in_run(dry_run->folder, is_anyone, 0, (mt_exit_info){.stop_signal = SIGTERM});
    end_descendants(guardian);
    bool was_cut = !is_interrupted && cut_traces(dry_run, &follower);
    mt_follower_free(&follower);
    if (is_interrupted)
        return MT_INTERRUPTED;
    dry_run->status = was_cut || !has_ended ? 0
                      : WIFEXITED(status)   ? WEXITSTATUS(status)
                                            : 128 + WTERMSIG(status);
    return NULL;
}

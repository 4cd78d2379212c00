#include "tools/attach/watch.h"

#include "base/process.h"
#include "tools/attach/connection.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#define SHORTEST_PAUSE 0.01
#define LONGEST_PAUSE 0.2

/* For this long after its last update a job may be idle before that step counts as over. */
#define QUIET_SECONDS 0.5
#define SECONDS_BEFORE_HINT 30

static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int number) {
    (void)number;
    is_interrupted = true;
}

void mt_catch_interrupts(void) {
    const struct sigaction once = {.sa_handler = note_interrupt, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* False if the process has hung up. */
static bool rest(int connection, double seconds) {
    struct pollfd watched = {connection, POLLIN, 0};
    if (poll(&watched, 1, (int)(seconds * 1000) + 1) <= 0)
        return true;
    mt_await_answer(connection, 0, &(mt_control_message){0});
    return !(watched.revents & (POLLHUP | POLLERR));
}

typedef struct {
    uint64_t wanted, changes;
    double next_look, changed_at;
} step_count;

/* Looks grow rarer as they take longer, so that the job is left most of the machine. */
static bool has_enough_steps(step_count *count, mt_follower *follower, const char *trace) {
    double began = now();
    if (began < count->next_look)
        return false;
    mt_progress progress = mt_progress_of(follower, trace);
    count->next_look = now() + 4 * (now() - began);
    if (progress.changes != count->changes)
        count->changed_at = began;
    count->changes = progress.changes;
    return progress.finished > count->wanted ||
           (progress.finished == count->wanted &&
            (progress.has_next_begun || began - count->changed_at > QUIET_SECONDS));
}

void mt_watch(pid_t pid, int connection, const char *trace, mt_follower *follower, mt_limit limit) {
    uint64_t steps_before = connection < 0 && limit.steps ? mt_progress_of(follower, trace).finished : 0;
    double began = now();
    step_count count = {steps_before + (uint64_t)limit.steps, .changed_at = began};
    bool has_hinted = false;
    while (!is_interrupted && !(limit.steps && has_enough_steps(&count, follower, trace))) {
        double pause = limit.steps ? SHORTEST_PAUSE : LONGEST_PAUSE, left = began + limit.seconds - now();
        if (limit.seconds > 0 && left <= 0)
            return;
        if (!rest(connection, limit.seconds > 0 && left < pause ? left : pause) ||
            !mt_process_start_time(pid)) {
            fprintf(stderr, "memtrace: process %d has ended.\n", pid);
            return;
        }
        if (limit.steps && !has_hinted && now() - count.changed_at > SECONDS_BEFORE_HINT) {
            fputs("memtrace: no step is being seen. Ctrl-C gives the report so far.\n", stderr);
            has_hinted = true;
        }
    }
}

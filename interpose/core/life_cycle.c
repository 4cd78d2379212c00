#include "interpose/core/life_cycle.h"

#include "interpose/core/message.h"
#include "interpose/core/ranges.h"
#include "interpose/core/recorder.h"
#include "interpose/core/summary.h"
#include "interpose/cuda/injection.h"
#include "trace/format.h"
#include "trace/process.h"
#include "trace/run_folder.h"
#include "trace/words.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char *run_folder;

/* A shell may start many jobs, and each needs its own folder. */
static bool is_shell(void) {
    static const char *const shells[] = {"sh",   "bash", "dash", "zsh",  "fish",   "ksh",
                                         "mksh", "ash",  "csh",  "tcsh", "busybox"};
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        snprintf(program, sizeof program, "%s", program_invocation_name);
    for (size_t i = 0; i < sizeof shells / sizeof *shells; i++)
        if (strcmp(basename(program), shells[i]) == 0)
            return true;
    return false;
}

/* Absolute, since the job may change directory. */
static char *choose_run_folder(void) {
    const char *named = getenv(MT_OUTPUT_VARIABLE);
    char fresh[64];
    if (!named || !*named) {
        mt_default_run_name(fresh, sizeof fresh);
        named = fresh;
    }
    return mt_absolute_path(named);
}

static void set_number(const char *key, long long value) {
    char text[24];
    snprintf(text, sizeof text, "%lld", value);
    mt_set_property(key, text);
}

static void describe_process(const char *hostname, time_t now) {
    long rank = mt_launcher_rank(), world_size = mt_launcher_world_size();
    mt_note_run(run_folder, world_size == 1 ? -1 : rank);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_set_property("memtrace", MEMTRACE_VERSION);
    mt_set_property("hostname", hostname);
    set_number("pid", getpid());
    set_number("process_start", (long long)mt_process_start_time(getpid()));
    set_number("unix_time", now);
    set_number("rank", rank < 0 ? 0 : rank);
    if (rank < 0 || world_size > 0)
        set_number("world_size", rank < 0 ? 1 : world_size);
    mt_record_cupti_state();
    mt_record_early_ranges();
}

static bool open_trace(const char *hostname, time_t now) {
    char path[PATH_MAX + HOST_NAME_MAX];
    snprintf(path, sizeof path, "%s/%s-%ld-%lld" MT_TRACE_SUFFIX, run_folder, hostname, (long)getpid(),
             (long long)now);
    /* A process that calls exec keeps its pid, and may get here again within the second. */
    for (int again = 2; access(path, F_OK) == 0; again++)
        snprintf(path, sizeof path, "%s/%s-%ld-%lld-%d" MT_TRACE_SUFFIX, run_folder, hostname, (long)getpid(),
                 (long long)now, again);
    bool is_first;
    if (!mt_make_folders(run_folder, &is_first) || !mt_recorder_open(path))
        return false;
    if (is_first) /* Once for the job, and now, since a job that is killed cannot say it later. */
        mt_say("recording to %s", mt_shell_word(run_folder, path, sizeof path));
    return true;
}

static void begin(void) {
    int saved_errno = errno;
    char hostname[HOST_NAME_MAX + 1] = "", quoted[PATH_MAX];
    gethostname(hostname, sizeof hostname - 1);
    time_t now = time(NULL);

    /* The script may have set the variable itself since we were loaded. */
    if (!run_folder || getenv(MT_OUTPUT_VARIABLE)) {
        free(run_folder);
        run_folder = choose_run_folder();
    }
    if (run_folder && open_trace(hostname, now)) {
        pthread_atfork(NULL, NULL, mt_recorder_abandon);
        describe_process(hostname, now);
    } else {
        const char *cause = strerror(errno);
        mt_say("cannot record to %s (%s). The job goes on unrecorded. Set MEMTRACE_OUTPUT to a folder that "
               "you can write.",
               mt_shell_word(run_folder ? run_folder : ".", quoted, sizeof quoted), cause);
    }
    errno = saved_errno;
}

void mt_begin_recording(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!mt_is_recording())
        pthread_once(&once, begin);
}

static void end(int exit_status, void *unused) {
    (void)unused;
    if (mt_recorder_close(exit_status))
        mt_print_summary();
}

__attribute__((constructor)) static void load(void) {
    int saved_errno = errno;
    if (!is_shell()) {
        run_folder = choose_run_folder();
        if (run_folder)
            setenv(MT_OUTPUT_VARIABLE, run_folder, 1); /* For the ranks that this process starts. */
        mt_offer_injection();
    }
    on_exit(end, NULL); /* Registered first, so it runs after the job's own handlers. */
    errno = saved_errno;
}

#include "interpose/control/life_cycle.h"

#include "base/process.h"
#include "base/rank_list.h"
#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "base/scope.h"
#include "base/words.h"
#include "interpose/control/attach/listener.h"
#include "interpose/control/ending.h"
#include "interpose/control/oom_answer.h"
#include "interpose/control/rank.h"
#include "interpose/control/summary.h"
#include "interpose/control/trace_file.h"
#include "interpose/control/worker_traces.h"
#include "interpose/runtime/host_settings.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/ranges.h"
#include "interpose/sources/cuda/injection.h"
#include "interpose/sources/host/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum { UNTOUCHED, ON_HOST, ON_GPU } stage;

static pthread_mutex_t beginning = PTHREAD_MUTEX_INITIALIZER;
static _Atomic stage reached;
static char *run_folder;
static mt_trace_path trace;
static bool has_trace, has_failed;
static _Atomic bool is_dormant, is_woken;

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

/* The path to write through. The script may have set the variable itself since we were loaded. */
static const char *settle_run_folder(void) {
    static char room[PATH_MAX];
    if (!run_folder || getenv(MT_OUTPUT_VARIABLE))
        run_folder = choose_run_folder();
    return mt_real_run_folder(run_folder, room);
}

static void open_trace(mt_trace_use use) {
    const char *real = settle_run_folder();
    bool is_first = false;
    char quoted[PATH_MAX];
    has_trace = real && mt_make_folders(real, &is_first) && mt_start_trace(real, use, &trace);
    has_failed = !has_trace;
    const char *cause = strerror(errno);
    mt_shell_word(run_folder ? run_folder : ".", quoted, sizeof quoted);
    if (has_failed)
        mt_say("cannot record to %s (%s). The job goes on unrecorded. Set MEMTRACE_OUTPUT to a folder that "
               "you can write.",
               quoted, cause);
    else if (is_first && !mt_is_quiet()) /* At the start, since a killed job cannot say it later. */
        mt_say("recording to %s", quoted);
    mt_note_own_trace(has_trace ? trace.text : NULL);
}

static void stay_silent(const char *text) {
    (void)text;
}

static void become_rank(void) {
    if (mt_is_worker())
        mt_divert_messages(NULL);
    mt_set_worker(false);
    MT_GUARD(guard);
    if (!guard.entered || !has_trace)
        return;
    mt_set_property("worker", "0");
    mt_record_rank();
    mt_note_run(run_folder);
    mt_allow_oom_answer(run_folder);
    mt_start_host_sampler();
}

static void begin_on_host(void) {
    mt_find_own_rank();
    if (mt_is_to_be_dormant() || has_failed)
        return;
    if (MT_ASK(spawn_number) && !MT_ASK(is_loader_worker))
        mt_set_worker(false);
    /* Workers stay silent: there may be thousands, and their rank prints the same warnings. */
    mt_divert_messages(mt_is_worker() ? stay_silent : NULL);
    mt_admission admission = mt_admit_process(settle_run_folder(), mt_is_worker());
    /* The trace is provisional, since the script may yet set its rank to one that MEMTRACE_RANKS leaves
     * out. */
    open_trace(getenv(MT_RANKS_VARIABLE) && !mt_is_worker() ? MT_PROVISIONAL_TRACE : MT_ONLY_TRACE);
    if (!mt_is_worker())
        become_rank();
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_record_admission(admission);
    mt_set_property("began_on_host", "1");
    if (mt_is_worker())
        mt_set_property("worker", "1");
    mt_record_open_ranges(false);
}

static void carry_trace_to_gpu(bool began_on_host) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    if (began_on_host) {
        mt_set_property("reached_gpu", "1");
        mt_emit_mark(MT_MARK_GPU_BEGINS);
    }
    mt_record_open_ranges(true);
}

static void discard_trace(void) {
    mt_stop_host_sampler();
    mt_recorder_detach();
    mt_note_own_trace(NULL);
    mt_forget_summary();
    mt_allow_oom_answer(NULL);
    unlink(trace.text);
    has_trace = false;
}

void mt_wake(void) {
    is_woken = true;
    mt_is_asleep = false;
}

void mt_sleep_again(void) {
    is_woken = false;
    mt_is_asleep = is_dormant;
}

static void become_dormant(void) {
    is_dormant = mt_is_asleep = true;
    if (is_woken)
        mt_is_asleep = false;
    mt_listen(NULL);
}

static void begin_on_gpu(void) {
    bool began_on_host = has_trace;
    mt_keep_own_trace();
    mt_find_own_rank();
    if (mt_is_worker())
        mt_divert_messages(NULL);
    mt_check_rank_list();
    if (has_trace && mt_is_to_be_dormant() && !mt_is_worker())
        discard_trace();
    else if (!has_trace && !has_failed && !mt_is_to_be_dormant() && !mt_is_recording())
        open_trace(MT_ONLY_TRACE);
    become_rank();
    if (!has_trace) {
        become_dormant();
        return;
    }
    carry_trace_to_gpu(began_on_host);
    mt_subscribe_if_put_off();
    mt_listen(trace.text);
}

static void advance(stage next, void (*begin)(void)) {
    if (is_dormant || reached >= next)
        return;
    MT_KEEP_ERRNO;
    MT_LOCK(&beginning);
    if (reached < next) {
        begin();
        reached = next;
    }
}

static void on_host(void) {
    if (!is_woken)
        advance(ON_HOST, begin_on_host);
}
MT_LISTEN(uses_host, on_host);

static void on_gpu(void) {
    if (!is_woken)
        advance(ON_GPU, begin_on_gpu);
    else
        mt_subscribe_if_put_off();
}
MT_LISTEN(uses_gpu, on_gpu);

const char *mt_own_trace(void) {
    on_host();
    mt_keep_own_trace();
    if (mt_is_worker() || !has_trace) {
        MT_LOCK(&beginning);
        mt_has_inherited_gpu = false;
        mt_find_own_rank();
        become_rank();
    }
    return has_trace ? trace.text : NULL;
}

static void on_training(void) {
    if (mt_is_worker() && MT_ASK(is_loader_worker))
        return;
    mt_keep_own_trace();
    if (!mt_is_worker())
        return;
    MT_KEEP_ERRNO;
    MT_LOCK(&beginning);
    mt_find_own_rank();
    become_rank();
}
MT_LISTEN(trains, on_training);

static void on_end_of_script(bool may_be_by_oom) {
    char room[PATH_MAX];
    if (has_trace && !mt_is_worker())
        mt_bound_ended_workers(mt_real_run_folder(run_folder, room));
    if (!may_be_by_oom)
        mt_withdraw_oom();
    mt_print_summary(); /* After Ctrl-C, Python ends by a signal, and no exit handler runs. */
}
MT_LISTEN(script_ends, on_end_of_script);

static bool will_be_dormant(void) {
    if (!getenv(MT_RANKS_VARIABLE) && !mt_are_all_dormant())
        return false;
    mt_find_own_rank();
    if (!mt_is_to_be_dormant())
        return false;
    mt_listen(NULL); /* Without CUPTI, a program with a static runtime never reaches us again. */
    return true;
}
MT_LISTEN(will_be_dormant, will_be_dormant);

static void start_again_in_child(void) {
    mt_set_worker(true);
    beginning = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (reached == UNTOUCHED && !is_dormant && !is_woken)
        return;
    mt_has_inherited_gpu = mt_has_inherited_gpu || reached == ON_GPU || is_dormant || is_woken;
    is_dormant = is_dormant || is_woken;
    reached = UNTOUCHED;
    has_trace = false;
    mt_sleep_again();
    MT_NOTIFY(forked);
}

static void end(int exit_status, void *unused) {
    (void)unused;
    mt_stop_host_sampler();
    if (mt_recorder_close(exit_status))
        mt_print_summary();
    if (!has_failed) /* A folder that could not take a trace is left alone. */
        mt_note_exit(exit_status);
    if (exit_status != 0) {
        mt_record_oom_kills();
        mt_answer_oom(exit_status, false);
    }
}

static bool is_from_multiprocessing(int count, char **arguments) {
    return count > 0 && strcmp(arguments[count - 1], "--multiprocessing-fork") == 0;
}

/* glibc gives a constructor the program's arguments. */
__attribute__((constructor)) static void load(int count, char **arguments) {
    MT_KEEP_ERRNO;
    mt_read_host_settings();
    if (mt_was_injected()) { /* The job's threads are running, so its environment is not ours to change. */
        mt_find_own_rank();
        become_dormant();
    } else if (!mt_is_shell(getpid())) { /* A shell may start many jobs, and each needs its own folder. */
        run_folder = choose_run_folder();
        if (run_folder)
            setenv(MT_OUTPUT_VARIABLE, run_folder, 1); /* For the ranks that this process starts. */
        mt_offer_injection();
        mt_set_worker(is_from_multiprocessing(count, arguments));
    }
    mt_prepare_ending();
    mt_prepare_oom_answer(run_folder);
    pthread_atfork(NULL, NULL, start_again_in_child);
    /* When we are preloaded this is registered first, and so runs after the job's own handlers. */
    on_exit(end, NULL);
}

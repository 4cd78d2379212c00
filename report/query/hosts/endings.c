#include "report/query/hosts/endings.h"

#include "report/runs/run.h"

#include <signal.h>

static bool is_below(const mt_host_log *log, const mt_host_log *other) {
    for (const char *rest = log->ancestors; rest && *rest;) {
        char *end;
        if (strtoll(rest, &end, 10) == other->pid)
            return true;
        rest = *end == ',' ? end + 1 : NULL;
    }
    return false;
}

/* The other process has exited with 0. */
static bool is_helper_of(const mt_host_log *log, const mt_host_log *other) {
    bool is_side_work = !log->trains && other->steps > 0 && other->rank == log->rank;
    if (is_below(log, other))
        return is_side_work || (log->ending->was_stopped_by_ancestor && (!log->trains || other->steps > 0));
    /* As when a launch script starts a server beside the trainer, and stops it afterwards. */
    return is_side_work && log->ending->was_stopped_by_ancestor && other->trains &&
           log->began_at < other->ending->last_sign && other->began_at < log->ending->last_sign;
}

static bool is_helper(const mt_host_log *log, const mt_host_logs *all) {
    /* The parent of a Pool may have no trace. If it went on to fail, the note of the command's status says
     * so. */
    if (log->began_as_worker && log->ending->was_stopped_by_ancestor && !(log->trains && log->world_size > 1))
        return true;
    MT_EACH_POINTER(other, *all)
        if (!other->is_worker && other->ending->exit_status == 0 && other->hostname == log->hostname &&
            is_helper_of(log, other))
            return true;
    return false;
}

void mt_mark_helpers(const mt_host_logs *logs) {
    MT_EACH_POINTER(log, *logs)
        log->is_helper = !log->is_worker && log->ending->exit_status != 0 && is_helper(log, logs);
}

/* A process that calls exec leaves its first trace unfinished, and goes on in another. */
static bool has_sequel(const mt_host_log *log, const mt_host_logs *all) {
    MT_EACH_POINTER(other, *all)
        if (other->hostname == log->hostname && other->pid == log->pid &&
            other->process_start == log->process_start && other->began_at > log->began_at)
            return true;
    return false;
}

/* `memtrace fit` cuts the traces after the steps that it wants, and stops the rest of the job. */
static bool was_cut_by_fit(const mt_host_logs *logs) {
    MT_EACH_POINTER(log, *logs)
        if (log->ending->was_detached && !log->is_attached)
            return true;
    return false;
}

static const char *signal_words(int signal) {
    static const char *const names[] = {[SIGHUP] = "SIGHUP",
                                        [SIGINT] = "SIGINT",
                                        [SIGQUIT] = "SIGQUIT",
                                        [SIGKILL] = "SIGKILL",
                                        [SIGTERM] = "SIGTERM"};
    return signal <= SIGTERM && names[signal] ? names[signal] : mt_format("signal %d", signal);
}

/* NULL unless it is sure to have died. */
static const char *death_words(const mt_process_ending *ending) {
    if (ending->exit_status != MT_UNKNOWN)
        return ending->exit_status ? mt_format("exited with status %" PRId64, ending->exit_status) : NULL;
    if (ending->how == MT_STILL_RUNNING)
        return NULL;
    if (ending->stop_signal && (ending->stop_signal == SIGKILL || ending->lost_events == 0))
        return mt_format("was stopped with %s", signal_words(ending->stop_signal));
    if (ending->has_shut_down && ending->lost_events == 0)
        return "was killed, or crashed, as Python shut down";
    return ending->is_silent ? "ended without warning: it was killed, or crashed" : NULL;
}

/* NULL if the trace is whole. */
static const char *doubt_words(const mt_process_ending *ending) {
    if (ending->lost_events > 0)
        return mt_format("lost %" PRIu64
                         " events, so its figures may be low. Record it again, with more room on the disk",
                         ending->lost_events);
    if (ending->was_detached || ending->exit_status != MT_UNKNOWN)
        return NULL;
    return ending->how == MT_STILL_RUNNING
               ? "is still running. Check it once it has ended"
               : "left no word of its end: it was killed, or is running on another host, or its trace was "
                 "copied too early. Check it again once it has ended";
}

static const char *name_of(const mt_host_log *log) {
    return log->world_size > 1 || log->rank > 0 ? mt_format("rank %" PRId64, log->rank)
                                                : mt_format("process %" PRId64, log->pid);
}

/* Those that were stopped come last: they only followed another's failure. */
static int by_blame(const void *a, const void *b) {
    const mt_process_ending *first = (*(const mt_host_log *const *)a)->ending;
    const mt_process_ending *second = (*(const mt_host_log *const *)b)->ending;
    int order = mt_compare(first->stop_signal != 0, second->stop_signal != 0);
    return order ? order
                 : mt_compare(first->failed_at ? first->failed_at : first->last_sign,
                              second->failed_at ? second->failed_at : second->last_sign);
}

void mt_judge_endings(const mt_host_logs *logs, mt_report *report) {
    mt_mark_helpers(logs);
    bool was_cut = was_cut_by_fit(logs);
    mt_host_logs judged = {0};
    MT_EACH_POINTER(log, *logs)
        if (!log->is_worker && !log->is_helper && !(was_cut && log->ending->stop_signal) &&
            (log->ending->exit_status != MT_UNKNOWN || log->ending->lost_events > 0 ||
             !has_sequel(log, logs)))
            *MT_APPEND(judged) = log;
    MT_SORT(judged, by_blame);
    MT_EACH_POINTER(log, judged) {
        const char *death = log->ending->was_detached ? NULL : death_words(log->ending),
                   *doubt = doubt_words(log->ending);
        const char *when = !log->has_allocator ? ""
                           : log->steps == 0   ? ", before it had finished a step"
                                               : mt_format(", after %" PRIu64 " step%s", log->steps,
                                                         log->steps == 1 ? "" : "s");
        if (death)
            *MT_APPEND(report->deaths) = mt_format("%s %s%s.", name_of(log), death, when);
        else if (doubt)
            *MT_APPEND(report->doubts) = mt_format("%s %s.", name_of(log), doubt);
    }
    free(judged.items);
    int64_t status = mt_failure_of_command(report->run);
    if (status)
        *MT_APPEND(report->deaths) = mt_format("the command exited with status %" PRId64 ".", status);
}

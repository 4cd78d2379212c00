#include "base/sandbox_mark.h"
#include "report/assembly/report.h"
#include "report/render/json/json.h"
#include "report/render/text/text.h"
#include "tools/arguments.h"
#include "tools/attach/destination.h"
#include "tools/attach/discovery.h"
#include "tools/attach/reach.h"
#include "tools/attach/watch.h"
#include "tools/steps.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    OPTION_PID,
    OPTION_RANK,
    OPTION_JOB,
    OPTION_OUTPUT,
    OPTION_STEPS,
    OPTION_DURATION,
    OPTION_FORCE,
    OPTION_JSON
};

/* CUPTI and NVML may take seconds to start, and the job may be keeping the GIL. */
enum { TIMEOUT_MS = 60000, LONGEST_DURATION = 365 * 24 * 3600 };

static const mt_option options[] = {
    [OPTION_PID] = {"pid", 0, "PID", "the process"},
    [OPTION_RANK] = {"rank", 0, "N", "that rank, of the job on this host"},
    [OPTION_JOB] = {"job", 0, "PID", "the job's launcher, if several are running"},
    [OPTION_OUTPUT] = {"output", 'o', "RUN", "the folder to record to (default: memtrace-DATE-TIME-PID)"},
    [OPTION_STEPS] = {"steps", 0, "N", "stop after that many whole steps (default: at Ctrl-C)"},
    [OPTION_DURATION] = {"duration", 0, "SECONDS", "stop after that long"},
    [OPTION_FORCE] = {"force", 0, NULL, "replace an earlier run in that folder"},
    [OPTION_JSON] = {"json", 0, NULL, "print the report as JSON"},
    {0},
};

static mt_error read_limit(const mt_arguments *arguments, mt_limit *limit) {
    const char *steps = arguments->values[OPTION_STEPS], *duration = arguments->values[OPTION_DURATION];
    *limit = (mt_limit){0};
    if (steps && duration)
        return mt_usage_error(&mt_attach_subcommand, "give --steps or --duration, not both");
    if (!duration)
        return steps ? mt_parse_count("--steps", steps, 1, INT32_MAX, &limit->steps) : NULL;
    char *end;
    limit->seconds = strtod(duration, &end);
    bool is_valid =
        (!*end || strcmp(end, "s") == 0) && limit->seconds > 0 && limit->seconds <= LONGEST_DURATION;
    return is_valid ? NULL
                    : mt_format("--duration takes a number of seconds above 0, such as 30, not %s.",
                                mt_quoted(duration));
}

static mt_error find_process(const mt_arguments *arguments, pid_t *pid) {
    const char *const *values = arguments->values;
    if (arguments->operand_count > 0 || !values[OPTION_PID] == !values[OPTION_RANK] ||
        (values[OPTION_PID] && values[OPTION_JOB]))
        return mt_usage_error(&mt_attach_subcommand,
                              "attach takes either --pid, or --rank with or without --job");
    int64_t number, job = 0;
    if (values[OPTION_PID]) {
        mt_error error = mt_parse_count("--pid", values[OPTION_PID], 1, INT32_MAX, &number);
        *pid = (pid_t)number;
        return error ? error : mt_settle_pid(pid);
    }
    mt_error error = mt_parse_count("--rank", values[OPTION_RANK], 0, INT32_MAX, &number);
    if (!error && values[OPTION_JOB])
        error = mt_parse_count("--job", values[OPTION_JOB], 1, INT32_MAX, &job);
    return error ? error : mt_find_rank(number, (pid_t)job, pid);
}

static const char *name_of(pid_t pid, long rank) {
    return rank < 0 ? mt_format("process %d", pid) : mt_format("rank %ld (process %d)", rank, pid);
}

static const char *limit_words(mt_limit limit) {
    return limit.steps         ? mt_format("for %" PRId64 " step%s", limit.steps, limit.steps == 1 ? "" : "s")
           : limit.seconds > 0 ? mt_format("for %g s", limit.seconds)
                               : "until Ctrl-C";
}

static mt_error explain_refusal(pid_t pid, const mt_control_message *answer) {
    if (answer->kind == MT_CONTROL_FAILED)
        return mt_format("process %d cannot be recorded: %s.", pid, answer->text);
    if (answer->kind == MT_CONTROL_BUSY)
        return mt_format("another memtrace attach is recording process %d. Wait for it, or end it.", pid);
    return mt_format("process %d did not answer. Check that it is still running, and try again.", pid);
}

static mt_error record(pid_t pid, mt_limit limit, const mt_destination *folder, const char **trace) {
    int connection = mt_connect_to(pid);
    mt_control_message answer = {0};
    if (!mt_control_send(connection, MT_CONTROL_ATTACH, 0, "", folder->descriptor) ||
        !mt_await_answer(connection, TIMEOUT_MS, &answer) || answer.kind != MT_CONTROL_ATTACHED) {
        close(connection);
        return explain_refusal(pid, &answer);
    }
    *trace = mt_format("%s/%s", folder->path, basename(answer.text));
    fprintf(stderr, "memtrace: recording %s to %s %s\n", name_of(pid, answer.rank), mt_quoted(folder->path),
            limit_words(limit));
    mt_follower follower = {0};
    mt_watch(pid, connection, *trace, &follower, limit);
    shutdown(connection, SHUT_WR);
    bool is_closed = mt_await_answer(connection, TIMEOUT_MS, &answer);
    close(connection);
    if (limit.steps && is_closed)
        mt_keep_steps(&follower, *trace, (uint64_t)limit.steps, true);
    mt_follower_free(&follower);
    return NULL;
}

/* Watches a process that records already. Its own trace says more than a new one, as every tensor has a
 * line. */
static const char *follow(pid_t pid, mt_limit limit, const mt_control_message *status) {
    const char *trace = mt_intern(mt_path_for_user(status->text));
    if (access(trace, R_OK) != 0)
        trace = mt_format("/proc/%d/root%s", pid, trace);
    fprintf(stderr,
            "memtrace: %s is already recording to %s, so the report covers its whole run. Watching it %s\n",
            name_of(pid, status->rank), mt_quoted(trace), limit_words(limit));
    mt_follower follower = {0};
    mt_watch(pid, -1, trace, &follower, limit);
    mt_follower_free(&follower);
    return trace;
}

static mt_error print_report(const char *trace, bool as_json) {
    mt_report_request request = {.rank = MT_UNKNOWN, .with_host = true, .with_findings = true};
    mt_parse_moment("peak", &request.moment);
    mt_report report;
    mt_error error = mt_build_report(trace, &request, &report);
    if (!error && as_json)
        mt_print_report_json(stdout, &report);
    else if (!error)
        mt_print_report_text(stdout, &report, MT_OF_TROUBLE);
    mt_close_report(&report);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    mt_limit limit;
    pid_t pid = 0;
    mt_control_message status;
    mt_error error = read_limit(arguments, &limit);
    if (error || (error = find_process(arguments, &pid)) || (error = mt_reach(pid, &status)))
        return error;
    if (status.kind == MT_CONTROL_BUSY)
        return explain_refusal(pid, &status);

    const char *name = arguments->values[OPTION_OUTPUT], *trace = NULL;
    bool has_own_trace = status.kind == MT_CONTROL_RECORDING;
    mt_destination folder = {.descriptor = -1};
    if (name || !has_own_trace)
        error = mt_open_destination(name, arguments->values[OPTION_FORCE], has_own_trace ? getpid() : pid,
                                    status.rank, &folder);
    mt_catch_interrupts();
    if (!error && has_own_trace)
        trace = follow(pid, limit, &status);
    if (!error && folder.path)
        error = has_own_trace ? mt_copy_trace(trace, &folder, &trace) : record(pid, limit, &folder, &trace);
    mt_close_destination(&folder);
    return error ? error : print_report(trace, arguments->values[OPTION_JSON]);
}

const mt_subcommand mt_attach_subcommand = {
    .name = "attach",
    .usage =
        "(--pid PID | --rank N [--job PID]) [-o RUN] [--steps N | --duration SECONDS] [--force] [--json]",
    .summary = "Record one process of a running job for a while, and leave it running",
    .examples = {"memtrace attach --rank 3 --steps 2", "memtrace attach --pid 4242 --duration 30 -o slow"},
    .options = options,
    .run = run,
};

#include "report/assembly/report.h"
#include "report/render/sentences.h"
#include "report/render/text/parts.h"
#include "tools/arguments.h"

#include <inttypes.h>

enum { OPTION_MAX_PEAK, OPTION_NO_GROWTH };
enum { STEPS_TO_SEE_GROWTH = 3 };

static const mt_option options[] = {
    [OPTION_MAX_PEAK] = {"max-peak", 0, "SIZE",
                         "fail if any rank's tensors peaked above that, such as 20GiB"},
    [OPTION_NO_GROWTH] = {"no-growth", 0, NULL, "fail if tensors, reserved memory or RAM keep growing"},
    {0},
};

typedef struct {
    int64_t max_peak; /* or MT_UNKNOWN */
    bool no_growth;
} demands;

static void put_verdict(const mt_terminal *terminal, bool passes, const char *text) {
    mt_put_paragraph(terminal, passes ? MT_GREEN : MT_RED,
                     mt_format("%s: %s", passes ? "PASS" : "FAIL", text));
}

static bool is_death(const mt_finding *finding) {
    return finding->kind->urgency == MT_FATAL && !finding->was_survived;
}

static bool is_growth(const mt_finding *finding) {
    return finding->kind->urgency == MT_RISING && !finding->is_minor;
}

static bool has_finding(const mt_report *report, bool (*test)(const mt_finding *)) {
    for (size_t i = 0; i < report->distinct_findings; i++)
        if (test(&report->findings.items[i]))
            return true;
    return false;
}

static void put_findings(const mt_terminal *terminal, const mt_report *report,
                         bool (*test)(const mt_finding *)) {
    for (size_t i = 0; i < report->distinct_findings; i++)
        if (test(&report->findings.items[i]))
            mt_put_finding(terminal, report, &report->findings.items[i]);
}

static void put_death(const mt_terminal *terminal, const mt_report *report) {
    put_verdict(terminal, false,
                report->deaths.count > 0
                    ? mt_format("the job did not live to its end: %s", report->deaths.items[0])
                    : "the job did not live to its end.");
    put_findings(terminal, report, is_death);
}

static const char *peak_words(const mt_report *report, int64_t limit) {
    const mt_gpu *gpu = report->lead;
    return mt_format(
        "the peak, %s on %s, is %s %s the limit of %s.%s", mt_size_words(gpu->max_allocated),
        mt_device_words(report, gpu), mt_size_words(gpu->max_allocated - limit),
        gpu->max_allocated <= limit ? "under" : "over", mt_size_words(limit),
        mt_is_cpu(gpu) ? " The job put nothing on a GPU, so the limit was applied to its CPU tensors." : "");
}

/* Each doubt_ function says why the run cannot show what was asked, or returns NULL. A pass must not come
 * from seeing too little. */
static mt_error doubt_coverage(const mt_report *report) {
    const mt_coverage *coverage = &report->coverage;
    if (coverage->lost_preload && (coverage->missing > 0 || report->lead->steps == 0))
        return coverage->lost_preload;
    if (coverage->missing > 0)
        return mt_format(
            "%s missing from the run%s. Put the traces of every node in one folder and name that, or "
            "record with --ranks to leave some out.",
            coverage->missing == 1 ? mt_format("rank %" PRId64 " is", coverage->first_missing)
                                   : mt_format("rank %" PRId64 " and %" PRId64 " more are",
                                               coverage->first_missing, coverage->missing - 1),
            coverage->world_size > 1 ? mt_format(", of the job's %" PRId64 " ranks", coverage->world_size)
                                     : "");
    if (report->doubts.count > 0)
        return report->doubts.items[0];
    MT_EACH(gpu, report->gpus)
        if (gpu->max_allocated > 0)
            return NULL;
    return "the job allocated no tensor and no GPU memory. Check that it reached its work, and that it can "
           "use the GPU.";
}

static mt_error doubt_peak(const mt_report *report) {
    if (mt_is_cpu(report->lead) && report->lead->was_offered_gpu)
        return mt_format(
            "the job had a GPU and put nothing on it, so the limit could be applied only to its CPU "
            "tensors, which peaked at %s. Check that it asks for the GPU, or if it is meant for the "
            "CPU, record it with CUDA_VISIBLE_DEVICES empty.",
            mt_size_words(report->lead->max_allocated));
    MT_EACH(gpu, report->gpus)
        if (mt_lacks_history(gpu))
            return "the snapshot has no history, so its peak is unknown. Call "
                   "torch.cuda.memory._record_memory_history() at the job's start.";
    MT_EACH(gpu, report->gpus)
        MT_EACH(gap, gpu->unseen)
            if (strcmp(gap->cause, "older_tensors") == 0)
                return mt_format("the attach to rank %" PRId64
                                 " could not list its older tensors, so its peak is "
                                 "too low. Record the job from its start.",
                                 gpu->rank);
    return NULL;
}

/* The steps of the rank that made fewest, ignoring ranks that made none. Devices are sorted by rank. */
static uint64_t steps_seen(const mt_report *report) {
    uint64_t fewest = 0, own = 0;
    for (const mt_gpu *gpu = report->gpus.items, *end = gpu + report->gpus.count; gpu < end; gpu++) {
        own = mt_larger(gpu->steps, own);
        if (gpu + 1 < end && gpu[1].rank == gpu->rank)
            continue;
        fewest = own > 0 && (fewest == 0 || own < fewest) ? own : fewest;
        own = 0;
    }
    return fewest;
}

static bool is_rise_explained(const mt_gpu *gpu) {
    MT_EACH(finding, gpu->findings)
        if (strcmp(finding->kind->name, "growth") == 0 || strcmp(finding->kind->name, "gc_delayed") == 0)
            return true;
    /* Optimizer state, and layers that are added or unfrozen, are no growth. */
    int64_t others = 0;
    for (mt_role role = 0; role < MT_ROLES; role++)
        others += mt_role_has(role, MT_IS_MODEL_STATE) || mt_role_has(role, MT_NEVER_LEAKS)
                      ? 0
                      : gpu->moment.roles[role];
    return others < gpu->rise.floor_rate * (int64_t)gpu->steps / 2 ||
           gpu->step_source == MT_STEPS_BY_MODULE; /* A cache grows with each token that is generated. */
}

static mt_error doubt_growth(const mt_report *report) {
    enum { PEAK_IN_RISES = 5 };
    MT_EACH(gpu, report->gpus)
        if (gpu->rise.is_sure &&
            gpu->rise.floor_rate * (int64_t)gpu->steps > gpu->max_allocated / PEAK_IN_RISES &&
            !is_rise_explained(gpu))
            return mt_format(
                "memory on %s rises by %s a step, and no cause was found. It may be a leak, or batches that "
                "grow. Compare two steps with: memtrace report %s --at STEP:forward --holders",
                mt_device_words(report, gpu), mt_size_words(gpu->rise.floor_rate), mt_quoted(report->run));
    if (steps_seen(report) >= STEPS_TO_SEE_GROWTH)
        return NULL;
    return mt_format("--no-growth needs at least %d steps, and the run has %" PRIu64
                     ". Record more, or leave it out.",
                     STEPS_TO_SEE_GROWTH, steps_seen(report));
}

/* Python exits with 0 when a thread other than the first dies. */
static mt_error doubt_ooms(const mt_report *report) {
    MT_EACH(gpu, report->gpus)
        if (gpu->ooms.count > 0 && gpu->ooms.items[gpu->ooms.count - 1].ended_work && !gpu->was_detached)
            return mt_format(
                "%s ran out of memory and did no work afterwards, though the job exited with 0. A "
                "thread may have died of it. See: memtrace report %s",
                mt_device_words(report, gpu), mt_quoted(report->run));
    return NULL;
}

static mt_error doubt_of(const mt_report *report, demands asked) {
    mt_error doubt = doubt_coverage(report);
    doubt = doubt ? doubt : doubt_ooms(report);
    if (!doubt && asked.max_peak != MT_UNKNOWN)
        doubt = doubt_peak(report);
    return doubt || !asked.no_growth ? doubt : doubt_growth(report);
}

/* A failure that the run proves stands however little else it shows. A pass is given only for a whole run. */
static mt_error judge(const mt_terminal *terminal, const mt_report *report, demands asked) {
    bool has_limit = asked.max_peak != MT_UNKNOWN;
    bool died = report->deaths.count > 0 || has_finding(report, is_death);
    bool is_over = has_limit && report->lead->max_allocated > asked.max_peak;
    bool grows = asked.no_growth && has_finding(report, is_growth);
    mt_error doubt = doubt_of(report, asked);
    bool may_pass = !died && !doubt;
    if (died)
        put_death(terminal, report);
    if (is_over || (has_limit && may_pass))
        put_verdict(terminal, !is_over, peak_words(report, asked.max_peak));
    if (grows) {
        put_verdict(terminal, false, "memory grows.");
        put_findings(terminal, report, is_growth);
    } else if (asked.no_growth && may_pass) {
        put_verdict(
            terminal, true,
            mt_format("no growth in %" PRIu64 " steps.%s", steps_seen(report),
                      report->host ? "" : " Host memory was not recorded, so that is of the GPU alone."));
    } else if (!has_limit && may_pass) {
        put_verdict(terminal, true, "the job did not die. For more, give --max-peak or --no-growth.");
    }
    mt_put_caveats(terminal, report, MT_DIM);
    fflush(terminal->out);
    return died || is_over || grows ? mt_negative_verdict
           : doubt                  ? mt_format("cannot tell: %s", doubt)
                                    : NULL;
}

static mt_error check(const char *run, demands asked) {
    mt_terminal terminal = mt_terminal_for(stdout);
    mt_report_request request = {.rank = MT_UNKNOWN, .with_host = true, .with_findings = true};
    mt_parse_moment("peak", &request.moment);
    mt_report report;
    mt_error error = mt_build_report(run, &request, &report);
    if (!error) {
        error = judge(&terminal, &report, asked);
    } else if (report.deaths.count > 0) {
        put_death(&terminal, &report);
        mt_put_paragraph(&terminal, MT_DIM, error);
        error = mt_negative_verdict;
    }
    mt_close_report(&report);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count != 1)
        return mt_usage_error(&mt_check_subcommand, "check takes one run");
    const char *size = arguments->values[OPTION_MAX_PEAK];
    uint64_t limit = 0;
    mt_error error = size ? mt_parse_size("--max-peak", size, &limit) : NULL;
    return error ? error
                 : check(arguments->operands[0], (demands){size ? (int64_t)limit : MT_UNKNOWN,
                                                           arguments->values[OPTION_NO_GROWTH] != NULL});
}

const mt_subcommand mt_check_subcommand = {
    .name = "check",
    .usage = "RUN [--max-peak SIZE] [--no-growth]",
    .summary = "Exit with 1 if a run died, peaked too high or grew, and 2 if it cannot tell",
    .examples = {"memtrace check out --max-peak 20GiB --no-growth"},
    .options = options,
    .run = run,
};

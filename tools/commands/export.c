#include "report/query/timelines/actions.h"
#include "report/query/timelines/groups.h"
#include "report/query/timelines/history.h"
#include "report/query/timelines/slices.h"
#include "report/render/export/exports.h"
#include "report/render/sentences.h"
#include "report/render/terminal.h"
#include "tools/output.h"
#include "tools/reading.h"
#include "tools/trackers.h"

#define FORMATS "perfetto|snapshot|folded|csv|tensorboard"

enum { OPTION_FORMAT = MT_OPTION_AT + 1, OPTION_OUTPUT };

/* Past this many, a snapshot is more than a browser can load. */
enum { VIEWABLE_ALLOCATIONS = 1000000 };

/* Points in a Perfetto export, which all GPUs share. The viewers slow down past some hundred megabytes. */
enum { MOST_POINTS = 200000, FEWEST_POINTS_FOR_A_GPU = 2000 };

static const mt_option options[] = {
    [MT_OPTION_RANK] = {"rank", 0, "N", "that rank (default: the fullest for snapshot and folded, else all)"},
    [MT_OPTION_AT] = {"at", 0, "MOMENT",
                      "where a snapshot ends (default: end), or what is folded (default: peak)"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT", FORMATS},
    [OPTION_OUTPUT] = {"output", 'o', "FILE",
                       "where to write; - is standard output; for tensorboard, a log folder"},
    {0},
};

static mt_error export_perfetto(FILE *out, void *argument) {
    mt_report *report = argument;
    mt_history_budget budget = {.points =
                                    mt_larger(MOST_POINTS / report->gpus.count, FEWEST_POINTS_FOR_A_GPU)};
    mt_perfetto *writer = mt_begin_perfetto(out, report);
    mt_error error = NULL;
    MT_EACH(gpu, report->gpus) {
        if (error || (error = mt_add_history(gpu, budget)))
            break;
        mt_put_perfetto_gpu(writer, gpu);
        mt_history_free(gpu->history);
        gpu->history = NULL;
        error = mt_list_slices(gpu, mt_put_perfetto_slice, writer);
    }
    mt_end_perfetto(writer);
    return error;
}

static mt_error export_snapshot(FILE *out, void *report) {
    mt_gpu *gpu = mt_lead_of(report);
    if (mt_is_cpu(gpu))
        return "a snapshot is of a GPU's allocator, and this job used none. Choose perfetto or folded.";
    mt_action_log log = {.on_action = mt_put_torch_action};
    log.owner = mt_begin_torch_snapshot(out, gpu, &log.stacks);
    mt_error error = mt_list_actions(gpu, &log);
    mt_end_torch_snapshot(log.owner, &log.segments);
    mt_call_tree_free(&log.stacks);
    mt_segments_free(&log.segments);
    return error;
}

static mt_error export_folded(FILE *out, void *report) {
    mt_gpu *gpu = mt_lead_of(report);
    mt_error error = mt_add_history(gpu, (mt_history_budget){.groups = SIZE_MAX});
    if (error)
        return error;
    mt_stack_rows rows = mt_sum_by_stack(gpu->history);
    mt_put_folded_stacks(out, &gpu->history->stacks, &rows);
    free(rows.items);
    return NULL;
}

typedef struct {
    const char *name;
    const char *moment;    /* the default; NULL if it is always of the whole run */
    mt_file_writer *write; /* its argument is the report */
    const char *viewer;
} format;

static const format formats[] = {
    {"perfetto", NULL, export_perfetto, "Open it in Perfetto or chrome://tracing."},
    {"snapshot", "end", export_snapshot,
     "Open it in PyTorch's memory_viz, or with python -m torch.cuda._memory_viz."},
    {"folded", "peak", export_folded, "Open it in speedscope, or with flamegraph.pl --countname bytes."},
    {"csv", NULL, mt_export_csv, "It has each step's peak by role, in bytes."},
    {"tensorboard", NULL, mt_export_tensorboard, "Give its folder to tensorboard --logdir."},
    {0},
};

static mt_error choose_format(const mt_arguments *arguments, const format **chosen) {
    const char *name = arguments->values[OPTION_FORMAT];
    if (!name)
        return mt_usage_error(&mt_export_subcommand, "export needs --format");
    while ((*chosen)->name && strcmp((*chosen)->name, name) != 0)
        ++*chosen;
    if (!(*chosen)->name)
        return mt_format("unknown format %s. Choose one of " FORMATS "; for a page, use report --html.",
                         mt_quoted(name));
    if (!(*chosen)->moment && arguments->values[MT_OPTION_AT])
        return mt_format("a %s export is of the whole run. Leave out --at.", name);
    return NULL;
}

static void say_what_was_written(const format *chosen, const mt_report *report, const char *path) {
    const char *whose = chosen->moment && report->gpus.count > 1
                            ? mt_format(" for %s", mt_device_words(report, report->lead))
                            : "";
    fprintf(stderr, "memtrace: wrote %s%s. %s\n", mt_printable(mt_quoted(path)), mt_printable(whose),
            chosen->viewer);
    if (report->coverage.earlier_attempts > 0)
        fprintf(stderr, "memtrace: %s\n", mt_attempts_sentence(report));
    if (report->is_virtual)
        fputs("memtrace: " MT_PREDICTION_NOTICE "\n", stderr);
    if (chosen->write == export_snapshot && report->lead->moment.allocations > VIEWABLE_ALLOCATIONS)
        fputs("memtrace: it is too long for PyTorch's viewer. End it sooner, as with --at 3:optimizer.\n",
              stderr);
}

static void warn_of_gaps(const mt_report *report) {
    MT_EACH(gpu, report->gpus)
        if (gpu->is_abridged) {
            fprintf(stderr,
                    "memtrace: the run was abridged, so rank %" PRId64 " has exact roles only for steps %s. "
                    "Record with a larger --max-size to keep more.\n",
                    gpu->rank, mt_step_ranges_words(&gpu->kept_steps));
            return;
        }
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count != 1)
        return mt_usage_error(&mt_export_subcommand, "export takes one run");
    const format *chosen = formats;
    mt_error error = choose_format(arguments, &chosen);
    if (error)
        return error;
    const char *path = arguments->values[OPTION_OUTPUT];
    bool is_to_folder = chosen->write == mt_export_tensorboard;
    if (!path)
        return mt_usage_error(&mt_export_subcommand,
                              is_to_folder ? "export needs -o FOLDER" : "export needs -o FILE");
    mt_report_request request;
    mt_report report = {0};
    error = mt_request_from(arguments, chosen->moment ? chosen->moment : "peak", &request);
    if (!error)
        error = is_to_folder ? mt_check_log_folder(path) : mt_check_output(path);
    if (!error)
        error = mt_build_report(arguments->operands[0], &request, &report);
    if (!error && is_to_folder)
        error = mt_prepare_event_file(path, &report, &path);
    if (!error)
        error = mt_write_output(path, chosen->write, &report);
    if (!error && !mt_is_standard_output(path))
        say_what_was_written(chosen, &report, path);
    if (!error && (is_to_folder || chosen->write == mt_export_csv))
        warn_of_gaps(&report);
    mt_close_report(&report);
    return error;
}

const mt_subcommand mt_export_subcommand = {
    .name = "export",
    .usage = "RUN --format " FORMATS " -o FILE [--rank N] [--at MOMENT]",
    .summary = "Write a run for Perfetto, PyTorch's viewer, flamegraph tools or trackers",
    .examples = {"memtrace export out --format perfetto -o out.json",
                 "memtrace export out --format snapshot --at oom -o out.pickle",
                 "memtrace export out --format tensorboard -o logs"},
    .options = options,
    .run = run,
};

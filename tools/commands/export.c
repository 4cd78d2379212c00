#include "report/render/export/exports.h"
#include "report/render/sentences.h"
#include "report/render/terminal.h"
#include "tools/output.h"
#include "tools/reading.h"

#define FORMATS "perfetto|snapshot|folded"

enum { OPTION_FORMAT = MT_OPTION_AT + 1, OPTION_OUTPUT };

/* Past this many, a snapshot is more than a browser can load. */
enum { VIEWABLE_ALLOCATIONS = 1000000 };

static const mt_option options[] = {
    [MT_OPTION_RANK] = {"rank", 0, "N",
                        "that rank (default: all for perfetto, else the one whose peak is highest)"},
    [MT_OPTION_AT] = {"at", 0, "MOMENT",
                      "where a snapshot ends (default: end), or what is folded (default: peak)"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT", FORMATS},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "where to write; - is standard output"},
    {0},
};

typedef struct {
    const char *name;
    const char *moment; /* the default; NULL if it is always of the whole run */
    mt_error (*write)(FILE *out, mt_report *report);
    const char *viewer;
} format;

static const format formats[] = {
    {"perfetto", NULL, mt_export_perfetto, "Open it in Perfetto or chrome://tracing."},
    {"snapshot", "end", mt_export_snapshot,
     "Open it in PyTorch's memory_viz, or with python -m torch.cuda._memory_viz."},
    {"folded", "peak", mt_export_folded, "Open it in speedscope, or with flamegraph.pl --countname bytes."},
    {0},
};

typedef struct {
    const format *format;
    mt_report report;
} job;

static mt_error write_export(FILE *out, void *argument) {
    job *exporting = argument;
    return exporting->format->write(out, &exporting->report);
}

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

static void say_what_was_written(const job *exported, const char *path) {
    const mt_report *report = &exported->report;
    const char *whose = exported->format->moment && report->gpus.count > 1
                            ? mt_format(" for %s", mt_device_words(report, report->lead))
                            : "";
    fprintf(stderr, "memtrace: wrote %s%s. %s\n", mt_printable(mt_quoted(path)), mt_printable(whose),
            exported->format->viewer);
    if (report->coverage.earlier_attempts > 0)
        fprintf(stderr, "memtrace: %s\n", mt_attempts_sentence(report));
    if (report->is_virtual)
        fputs("memtrace: " MT_PREDICTION_NOTICE "\n", stderr);
    if (exported->format->write == mt_export_snapshot &&
        report->lead->moment.allocations > VIEWABLE_ALLOCATIONS)
        fputs("memtrace: it is too long for PyTorch's viewer. End it sooner, as with --at 3:optimizer.\n",
              stderr);
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count != 1)
        return mt_usage_error(&mt_export_subcommand, "export takes one run");
    job exporting = {.format = formats};
    mt_error error = choose_format(arguments, &exporting.format);
    if (error)
        return error;
    const char *path = arguments->values[OPTION_OUTPUT];
    if (!path)
        return mt_usage_error(&mt_export_subcommand, "export needs -o FILE");
    mt_report_request request;
    error =
        mt_request_from(arguments, exporting.format->moment ? exporting.format->moment : "peak", &request);
    if (!error)
        error = mt_check_output(path);
    if (!error)
        error = mt_build_report(arguments->operands[0], &request, &exporting.report);
    if (!error)
        error = mt_write_output(path, write_export, &exporting);
    if (!error && !mt_is_standard_output(path))
        say_what_was_written(&exporting, path);
    mt_close_report(&exporting.report);
    return error;
}

const mt_subcommand mt_export_subcommand = {
    .name = "export",
    .usage = "RUN --format " FORMATS " -o FILE [--rank N] [--at MOMENT]",
    .summary = "Write a run for Perfetto, PyTorch's viewer or flamegraph tools",
    .examples = {"memtrace export out --format perfetto -o out.json",
                 "memtrace export out --format snapshot --at oom -o out.pickle"},
    .options = options,
    .run = run,
};

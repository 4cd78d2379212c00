#include "report/render/json/json.h"
#include "report/render/text/text.h"
#include "tools/output.h"
#include "tools/page.h"
#include "tools/reading.h"

enum {
    OPTION_STACKS = MT_READING_OPTIONS,
    OPTION_LIBRARIES,
    OPTION_SEGMENTS,
    OPTION_HOST,
    OPTION_FINDINGS,
    OPTION_HOLDERS,
    OPTION_BRIEF
};

static const mt_option options[] = {
    MT_READING_OPTION_TABLE,
    [OPTION_STACKS] = {"stacks", 0, NULL, "give each site's Python and native stacks"},
    [OPTION_LIBRARIES] = {"libraries", 0, NULL, "list what NCCL, cuBLAS and the like allocated"},
    [OPTION_SEGMENTS] = {"segments", 0, NULL, "show how tensors and holes lie in the allocator's segments"},
    [OPTION_HOST] = {"host", 0, NULL, "show the host's RAM in place of the GPU's"},
    [OPTION_FINDINGS] = {"findings", 0, NULL, "list every finding, with all its advice"},
    [OPTION_HOLDERS] = {"holders", 0, NULL, "list the variables and graphs that keep the tensors alive"},
    [OPTION_BRIEF] = {"brief", 0, NULL, "give only the peak or the OOM, its main cause and its best cure"},
    {0},
};

static mt_text_subject subject_of(const mt_arguments *arguments) {
    const char *const *values = arguments->values;
    return values[OPTION_FINDINGS]                           ? MT_OF_FINDINGS
           : values[OPTION_HOST]                             ? MT_OF_HOST
           : values[OPTION_HOLDERS]                          ? MT_OF_HOLDERS
           : values[OPTION_LIBRARIES]                        ? MT_OF_LIBRARIES
           : values[MT_OPTION_AT] || values[OPTION_SEGMENTS] ? MT_OF_GPU
                                                             : MT_OF_TROUBLE;
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count != 1)
        return mt_usage_error(&mt_report_subcommand, "report takes one run");
    const char *page = arguments->values[MT_OPTION_HTML];
    bool with_json = arguments->values[MT_OPTION_JSON] != NULL;
    mt_report_request request;
    mt_error error = mt_request_from(arguments, "peak", &request);
    if (error || (error = mt_check_page_path(page, with_json)))
        return error;
    request.with_host = request.with_findings = true;
    request.with_searches = with_json;
    request.with_stacks = arguments->values[OPTION_STACKS] != NULL;
    request.with_segments = arguments->values[OPTION_SEGMENTS] != NULL;

    mt_report report;
    error = mt_build_report(arguments->operands[0], &request, &report);
    if (!error && arguments->values[OPTION_HOST] && !report.host)
        error = mt_format(
            report.lead->snapshot
                ? "%s is a snapshot, which does not show the host's RAM. Record the job with memtrace run, "
                  "or leave out --host."
                : "%s has no record of the host: it was made with MEMTRACE_HOST=0, or by an older memtrace. "
                  "Record it again, or leave out --host.",
            mt_quoted(report.run));
    if (!error && page)
        error = mt_write_report_page(page, &report);
    if (!error && !(page && mt_is_standard_output(page))) {
        if (with_json)
            mt_print_report_json(stdout, &report);
        else if (arguments->values[OPTION_BRIEF])
            mt_print_brief_report(stdout, &report);
        else
            mt_print_report_text(stdout, &report, subject_of(arguments));
        if (page)
            mt_say_where_page_is(page, with_json);
    }
    mt_close_report(&report);
    return error;
}

const mt_subcommand mt_report_subcommand = {
    .name = "report",
    .usage =
        "RUN [--json] [--html FILE] [--rank N] [--at MOMENT] [--brief] [--findings] [--holders] [--stacks] "
        "[--libraries] [--segments] [--host]",
    .summary = "Show what held the memory at a run's peak, or at another moment",
    .examples = {"memtrace report out --at 2:forward", "memtrace report out --at oom --segments",
                 "memtrace report out --html out.html"},
    .options = options,
    .run = run,
};

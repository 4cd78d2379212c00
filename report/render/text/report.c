#include "report/model/host.h"
#include "report/render/text/parts.h"
#include "report/render/text/text.h"

#define CHOICE_HINT "Choose one with --rank."

enum { RANKS_SHOWN = 8, RANGES_SHOWN = 4, LONGEST_RANGE = 40, SCREEN_LINES = 40 };

/* The most rows of each part. */
typedef struct {
    mt_findings_room room;
    size_t sites, modules, tensors, holders;
} layout;

/* The first that fits on a screen is used. */
static const layout layouts[] = {
    {{3, 3}, 5, 3, 4, 4}, {{3, 3}, 5, 3, 4, 2}, {{3, 2}, 5, 3, 4, 2}, {{3, 2}, 4, 2, 3, 2},
    {{3, 1}, 4, 2, 3, 2}, {{3, 1}, 3, 2, 2, 2}, {{3, 1}, 3, 2, 2, 0}, {{3, 1}, 3, 1, 2, 0},
    {{3, 1}, 3, 0, 2, 0}, {{3, 1}, 3, 0, 0, 0}, {{3, 1}, 1, 0, 0, 0}, {{3, 1}, 0, 0, 0, 0},
    {{2, 1}, 0, 0, 0, 0}, {{1, 1}, 0, 0, 0, 0},
};

void mt_put_headline(const mt_terminal *terminal, const mt_report *report) {
    const mt_gpu *gpu = report->lead;
    const mt_moment *moment = &gpu->moment;
    const char *when = mt_knows_phases(gpu) ? mt_when_words(moment->step, moment->phase) : NULL;
    if (when && gpu->is_attached && !gpu->is_of_block && moment->step == 0)
        when = moment->phase == MT_PHASE_SETUP
                   ? "what the attach found"
                   : mt_format("the step that the attach came into, %s", mt_phase_names[moment->phase]);
    if (when && gpu->snapshot && moment->step == 0 && gpu->began_mid_run)
        when = moment->phase == MT_PHASE_SETUP
                   ? "what the history began with"
                   : mt_format("the step that the history begins in, %s", mt_phase_names[moment->phase]);
    if (moment->open_ranges.count > 0) {
        const char *range = mt_fitted(*MT_LAST(moment->open_ranges), LONGEST_RANGE);
        when = when ? mt_format("%s (%s)", when, range) : range;
    }
    when = when ? mt_format(" in %s,", when) : "";
    mt_put_paragraph(terminal, MT_BOLD,
                     mt_format("%s: %s%s on %s", mt_title_of(gpu), mt_size_words(gpu->moment.allocated), when,
                               mt_device_words(report, gpu)));
    mt_put_facts(terminal, gpu);
}

static void put_roles(const mt_terminal *terminal, const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    mt_role order[MT_ROLES];
    size_t count = mt_rank_roles(moment->roles, order);
    if (count > 0 || moment->has_process || moment->cache || moment->libraries)
        fputc('\n', terminal->out);
    for (size_t i = 0; i < count; i++)
        mt_put_share_row(terminal, moment->roles[order[i]], mt_roles[order[i]].name, moment->allocated,
                         moment->roles[order[0]]);
    mt_put_overhead(terminal, gpu);
}

static void put_ranges(const mt_terminal *terminal, const mt_range_rows *ranges) {
    if (ranges->count > 0)
        mt_put_heading(terminal, "Your ranges, with the peak in each");
    MT_EACH(range, *MT_FIRST(*ranges, RANGES_SHOWN)) {
        const char *count = range->count > 1 ? mt_format(" (%" PRIu64 " times)", range->count) : "";
        mt_put_named_row(terminal, range->bytes, false, range->name, count);
    }
}

static const char *peak_words(const mt_report *report, const mt_gpu *gpu) {
    bool shares_rank = (gpu > report->gpus.items && gpu[-1].rank == gpu->rank) ||
                       (gpu < MT_LAST(report->gpus) && gpu[1].rank == gpu->rank);
    return mt_format("%" PRId64 "%s: %s", gpu->rank, shares_rank ? mt_format(" (GPU %u)", gpu->device) : "",
                     mt_size_words(gpu->max_allocated));
}

/* Lines break only between ranks. */
static void put_each_peak(const mt_terminal *terminal, const mt_report *report) {
    const char *line = "Peak by rank:";
    for (size_t i = 0; i <= report->gpus.count; i++) {
        const char *next = i == report->gpus.count
                               ? CHOICE_HINT
                               : mt_format("%s%s", peak_words(report, &report->gpus.items[i]),
                                           i + 1 < report->gpus.count ? "," : ".");
        bool fits = mt_columns(line) + 1 + mt_columns(next) <= terminal->width;
        if (!fits)
            mt_put_paragraph(terminal, MT_PLAIN, line);
        line = fits ? mt_format("%s %s", line, next) : next;
    }
    mt_put_paragraph(terminal, MT_PLAIN, line);
}

static void put_other_gpus(const mt_terminal *terminal, const mt_report *report) {
    if (report->gpus.count <= RANKS_SHOWN)
        put_each_peak(terminal, report);
    else if (report->median)
        mt_put_paragraph(
            terminal, MT_PLAIN,
            mt_format(
                "Peak by rank: of %zu, the highest is %s, the median %s, and the lowest %s. " CHOICE_HINT,
                report->ranks_compared, peak_words(report, report->lead), peak_words(report, report->median),
                peak_words(report, report->emptiest)));
    else
        mt_put_paragraph(terminal, MT_PLAIN,
                         mt_format("The run has %zu GPUs. " CHOICE_HINT, report->gpus.count));
    if (report->ranks_finding)
        mt_put_paragraph(terminal, MT_PLAIN, report->ranks_finding->text);
}

static void put_tables(const mt_terminal *terminal, const mt_gpu *gpu, const layout *rows) {
    mt_put_sites(terminal, MT_FIRST(gpu->moment.sites, rows->sites), false);
    mt_put_holders_in_brief(terminal, gpu, rows->holders);
    put_ranges(terminal, &gpu->ranges);
    if (gpu->ranges.count == 0) /* The user's own ranges say more than modules do. */
        mt_put_modules(terminal, MT_FIRST(gpu->moment.module_groups, rows->modules), false);
    if (gpu->has_allocator && !gpu->snapshot)
        mt_put_tensors(terminal, MT_FIRST(gpu->moment.tensors, rows->tensors));
}

static void put_gpu(const mt_terminal *terminal, const mt_report *report, mt_text_subject subject,
                    const layout *rows) {
    bool with_libraries = subject == MT_OF_LIBRARIES;
    mt_put_headline(terminal, report);
    mt_put_caveats(terminal, report, MT_PLAIN);
    put_roles(terminal, report->lead);
    if (subject == MT_OF_TROUBLE) /* Findings are about the peak, and would mislead beside another moment. */
        mt_put_findings(terminal, report, rows->room, false);
    if (with_libraries)
        mt_put_libraries(terminal, report->lead);
    if (report->has_segments)
        mt_put_segments(terminal, report->lead);
    if (subject == MT_OF_HOLDERS)
        mt_put_holders(terminal, report->lead);
    else if (!with_libraries && !report->has_segments)
        put_tables(terminal, report->lead, rows);
    fputc('\n', terminal->out);
    if (report->gpus.count > 1)
        put_other_gpus(terminal, report);
    if (report->host)
        mt_put_host_in_brief(terminal, report);
    mt_put_paragraph(
        terminal, MT_DIM,
        report->lead->snapshot ? "Next: --findings, --html FILE, --stacks, --segments, or memtrace diff."
        : mt_is_cpu(report->lead)
            ? "Next: --findings, --holders, --html FILE, --stacks, --host, or memtrace diff."
            : "Next: --findings, --holders, --html FILE, --stacks, --libraries, --segments, or --host.");
}

static void put_host(const mt_terminal *terminal, const mt_report *report, bool was_asked_for) {
    for (size_t i = 0; i < report->distinct_findings; i++) {
        if (report->findings.items[i].kind->shown == MT_WITH_HOST_TOO) {
            mt_put_finding(terminal, report, &report->findings.items[i]);
            fputc('\n', terminal->out);
        }
    }
    mt_put_host(terminal, report, was_asked_for || report->host->tensors.sites.count == 0);
    fputc('\n', terminal->out);
    mt_put_headline(terminal, report);
    mt_put_caveats(terminal, report, MT_PLAIN);
    mt_put_paragraph(terminal, MT_DIM,
                     mt_format("Next: --findings, --html FILE, --stacks, %sor --at peak for %s.",
                               was_asked_for ? "" : "--host for its processes, ",
                               mt_is_cpu(report->lead) ? "the roles" : "the GPU"));
}

static void put_all_findings(const mt_terminal *terminal, const mt_report *report) {
    mt_put_headline(terminal, report);
    mt_put_caveats(terminal, report, MT_PLAIN);
    for (size_t i = 0; i < report->distinct_findings; i++) {
        mt_put_heading(terminal, report->findings.items[i].kind->name);
        mt_put_finding(terminal, report, &report->findings.items[i]);
    }
    size_t repeats = report->findings.count - report->distinct_findings;
    if (repeats > 0 || report->findings.count == 0) {
        fputc('\n', terminal->out);
        mt_put_paragraph(terminal, MT_PLAIN,
                         repeats
                             ? mt_format("Other ranks have %zu more like these, which --json lists.", repeats)
                             : "No findings.");
    }
}

static void put_report(const mt_terminal *terminal, const mt_report *report, mt_text_subject subject,
                       const layout *rows) {
    /* A death or the host's trouble matters more than how full the card got. */
    bool has_died = report->deaths.count > 0 || report->out_of_memory;
    const mt_gpu *fullest =
        subject == MT_OF_TROUBLE && !report->is_host_the_trouble ? mt_fullest_gpu(report) : NULL;
    if (fullest && !has_died)
        mt_put_fullest(terminal, report, fullest);
    mt_put_findings(terminal, report, rows->room, true);
    if (fullest && has_died)
        mt_put_fullest(terminal, report, fullest);
    /* A screen has room for the host or the GPU, but not both. */
    if (report->host && (subject == MT_OF_HOST || (subject == MT_OF_TROUBLE && report->is_host_the_trouble)))
        put_host(terminal, report, subject == MT_OF_HOST);
    else
        put_gpu(terminal, report, subject, rows);
}

static bool fits_screen(mt_terminal terminal, const mt_report *report, mt_text_subject subject,
                        const layout *rows) {
    char *text;
    size_t size, lines = 0;
    terminal.out = mt_checked(open_memstream(&text, &size));
    put_report(&terminal, report, subject, rows);
    fclose(terminal.out);
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    free(text);
    return lines <= SCREEN_LINES;
}

void mt_print_report_text(FILE *out, const mt_report *report, mt_text_subject subject) {
    mt_terminal terminal = mt_terminal_for(out);
    if (subject == MT_OF_FINDINGS) {
        put_all_findings(&terminal, report);
        return;
    }
    const layout *rows = layouts, *last = layouts + sizeof layouts / sizeof *layouts - 1;
    /* No rows are dropped if stacks were asked for, or if even the smallest layout would not fit. */
    if (!report->has_stacks && fits_screen(terminal, report, subject, last))
        while (!fits_screen(terminal, report, subject, rows))
            rows++;
    put_report(&terminal, report, subject, rows);
}

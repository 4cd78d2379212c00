#include "report/render/text.h"
#include "report/render/text_overhead.h"

#include <inttypes.h>

enum {
    BAR_WIDTH = 36,
    TENSORS_SHOWN = 4,
    RANKS_SHOWN = 8,
    RANGES_SHOWN = 4,
    FAILURES_SHOWN = 3,
    LONGEST_RANGE = 40
};

static const char *device_words(const mt_report *report, const mt_gpu *gpu) {
    const char *device = mt_format("GPU %u", gpu->device);
    if (gpu->name && gpu->capacity != MT_UNKNOWN)
        device = mt_format("%s (%s, %s)", device, gpu->name, mt_size_words(gpu->capacity));
    bool is_one_of_many = report->gpus.count > 1 || gpu->world_size > 1 || gpu->rank > 0;
    return is_one_of_many ? mt_format("rank %" PRId64 ", %s", gpu->rank, device) : device;
}

static void put_headline(const mt_terminal *terminal, const mt_report *report) {
    const mt_gpu *gpu = report->lead;
    const char *name = report->moment_name;
    const char *title = strcmp(name, "peak") == 0     ? "Peak"
                        : strcmp(name, "steady") == 0 ? "Steady peak"
                                                      : mt_format("At %s", name);
    const mt_moment *moment = &gpu->moment;
    const char *when = gpu->uses_torch ? mt_when_words(moment->step, moment->phase) : NULL;
    if (moment->open_ranges.count > 0) {
        const char *range =
            mt_fitted(moment->open_ranges.items[moment->open_ranges.count - 1], LONGEST_RANGE);
        when = when ? mt_format("%s (%s)", when, range) : range;
    }
    when = when ? mt_format(" in %s,", when) : "";
    mt_put_paragraph(terminal, MT_BOLD,
                     mt_format("%s: %s%s on %s", title, mt_size_words(gpu->moment.allocated), when,
                               device_words(report, gpu)));

    static const char *const counted[] = {[MT_STEPS_BY_OPTIMIZER] = "",
                                          [MT_STEPS_BY_BACKWARD] = " (counted by backward passes)",
                                          [MT_STEPS_BY_MODULE] = " (counted by module calls)"};
    const char *facts =
        mt_format("%" PRId64 " allocation%s", gpu->allocations, gpu->allocations == 1 ? "" : "s");
    if (gpu->step_source != MT_NO_STEPS)
        facts = mt_format("%" PRIu64 " step%s%s, %s", gpu->steps, gpu->steps == 1 ? "" : "s",
                          counted[gpu->step_source], facts);
    const char *training = mt_training_words(gpu);
    mt_put_paragraph(terminal, MT_PLAIN,
                     training ? mt_format("%s; %s.", facts, training) : mt_format("%s.", facts));
}

static void put_oom(const mt_terminal *terminal, const mt_report *report) {
    const mt_gpu *gpu = report->out_of_memory;
    const mt_oom *last = &gpu->ooms.items[gpu->ooms.count - 1];
    const char *text =
        report->gpus.count > 1 ? mt_format("Rank %" PRId64 ", GPU %u. ", gpu->rank, gpu->device) : "";
    for (size_t i = 0; i < gpu->findings.count; i++) {
        const mt_finding *finding = &gpu->findings.items[i];
        text = mt_format("%s%s%s%s%s", text, i ? " " : "", finding->text, finding->advice ? " " : "",
                         finding->advice ? finding->advice : "");
    }
    if (strcmp(report->moment_name, "oom") != 0)
        text = mt_format("%s See that moment with --at oom.", text);
    mt_put_paragraph(terminal, last->caught ? MT_PLAIN : MT_RED, text);
    mt_put_stacks(terminal, &last->stacks);
    fputc('\n', terminal->out);
}

/* Libraries try calls that they expect to fail, so under PyTorch these are left to the JSON. */
static void put_failed_calls(const mt_terminal *terminal, const mt_gpu *gpu) {
    for (size_t i = 0; !gpu->uses_torch && i < gpu->failed_calls.count && i < FAILURES_SHOWN; i++) {
        const mt_failed_call *call = &gpu->failed_calls.items[i];
        mt_put_paragraph(terminal, MT_PLAIN,
                         mt_format("%s of %s failed with CUDA error %" PRIu64 " at %s%s.", call->call,
                                   mt_size_words((int64_t)call->request), call->error,
                                   mt_location_words(&call->site.at),
                                   call->count > 1 ? mt_format(", %" PRIu64 " times", call->count) : ""));
    }
}

static void put_warnings(const mt_terminal *terminal, const mt_report *report) {
    const mt_gpu *gpu = report->lead;
    put_failed_calls(terminal, gpu);
    for (size_t i = 0; i < gpu->unseen.count; i++)
        mt_put_paragraph(terminal, MT_PLAIN, gpu->unseen.items[i].text);
    if (gpu->lost_events > 0)
        mt_put_paragraph(terminal, MT_RED,
                         mt_format("%" PRIu64 " events could not be recorded, so these figures may be low.",
                                   gpu->lost_events));
    else if (gpu->ended == MT_STILL_RUNNING)
        mt_put_paragraph(terminal, MT_PLAIN, "The job is still running: this is the run so far.");
    else if (gpu->ended == MT_ENDED_UNKNOWN)
        mt_put_paragraph(terminal, MT_PLAIN,
                         "No clean exit was recorded: the process was killed, called _exit, or is running on "
                         "another host.");
    if (report->has_repeated_rank)
        mt_put_paragraph(terminal, MT_PLAIN,
                         mt_format("Several processes have the same rank and GPU, so this folder may hold "
                                   "more than one job. This is pid %" PRId64 ".",
                                   gpu->pid));
    if (report->is_virtual)
        mt_put_prediction_notice(terminal);
}

static void put_roles(const mt_terminal *terminal, const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    mt_role order[MT_ROLES];
    size_t count = mt_rank_roles(moment->roles, order);
    if (count > 0 || moment->has_process || moment->cache || moment->libraries)
        fputc('\n', terminal->out);
    for (size_t i = 0; i < count; i++) {
        double bytes = (double)moment->roles[order[i]];
        mt_put_row_size(terminal, moment->roles[order[i]], false);
        mt_put_cell(terminal, MT_PLAIN, mt_role_names[order[i]], MT_ROLE_WIDTH + 1);
        const char *bar = mt_bar(terminal, bytes / (double)moment->roles[order[0]], BAR_WIDTH);
        fprintf(terminal->out, "%3.0f%%%s", 100 * bytes / (double)moment->allocated, *bar ? "  " : "");
        mt_put(terminal, MT_BLUE, bar);
        fputc('\n', terminal->out);
    }
    mt_put_overhead(terminal, gpu);
}

static void put_ranges(const mt_terminal *terminal, const mt_range_rows *ranges) {
    if (ranges->count > 0)
        mt_put_heading(terminal, "Your ranges, with the peak in each");
    for (size_t i = 0; i < ranges->count && i < RANGES_SHOWN; i++) {
        const mt_range_row *range = &ranges->items[i];
        const char *count = range->count > 1 ? mt_format(" (%" PRIu64 " times)", range->count) : "";
        mt_put_named_row(terminal, range->bytes, false, range->name, count);
    }
}

static void put_tensors(const mt_terminal *terminal, const mt_moment *moment) {
    if (moment->tensors.count > 0)
        mt_put_heading(terminal, "Largest tensors");
    for (size_t i = 0; i < moment->tensors.count && i < TENSORS_SHOWN; i++) {
        const mt_tensor_row *row = &moment->tensors.items[i];
        mt_put_row_size(terminal, row->bytes, false);
        mt_put_cell(terminal, MT_DIM, mt_role_names[row->kind.role], MT_ROLE_WIDTH + 2);
        const char *words =
            mt_format("%" PRIu64 " %s%s", row->count, row->kind.dimensions == MT_UNKNOWN ? "" : "x ",
                      mt_shape_words(&row->kind));
        fprintf(terminal->out, "%s\n",
                mt_fitted(words, terminal->width - (MT_SIZE_WIDTH + 3) - (MT_ROLE_WIDTH + 2)));
    }
}

static void put_other_gpus(const mt_terminal *terminal, const mt_report *report) {
    const char *peaks = "";
    for (size_t i = 0; i < report->gpus.count && i < RANKS_SHOWN; i++) {
        const mt_gpu *gpu = &report->gpus.items[i];
        bool shares_rank =
            (i > 0 && gpu[-1].rank == gpu->rank) || (i + 1 < report->gpus.count && gpu[1].rank == gpu->rank);
        peaks = mt_listed(peaks, mt_format("%" PRId64 "%s: %s", gpu->rank,
                                           shares_rank ? mt_format(" (GPU %u)", gpu->device) : "",
                                           mt_size_words(gpu->max_allocated)));
    }
    if (report->gpus.count > RANKS_SHOWN)
        peaks = mt_format("%s and %zu more", peaks, report->gpus.count - RANKS_SHOWN);
    mt_put_paragraph(terminal, MT_PLAIN, mt_format("Peak by rank: %s. Choose one with --rank.", peaks));
}

static void put_tables(const mt_terminal *terminal, const mt_report *report) {
    const mt_gpu *gpu = report->lead;
    mt_put_sites(terminal, &gpu->moment.sites, false);
    put_ranges(terminal, &gpu->ranges);
    /* The user's own ranges say more than modules do, and it must all fit on a screen. */
    if (gpu->ranges.count == 0 && !report->out_of_memory)
        mt_put_modules(terminal, &gpu->moment.module_groups, false);
    if (gpu->uses_torch)
        put_tensors(terminal, &gpu->moment);
}

void mt_print_report_text(FILE *out, const mt_report *report, bool with_libraries) {
    mt_terminal terminal = mt_terminal_for(out);
    const mt_gpu *gpu = report->lead;
    if (report->out_of_memory)
        put_oom(&terminal, report);
    put_headline(&terminal, report);
    put_warnings(&terminal, report);
    put_roles(&terminal, gpu);
    if (with_libraries)
        mt_put_libraries(&terminal, gpu);
    if (report->has_segments)
        mt_put_segments(&terminal, gpu);
    if (!with_libraries && !report->has_segments)
        put_tables(&terminal, report);
    fputc('\n', out);
    if (report->gpus.count > 1)
        put_other_gpus(&terminal, report);
    mt_put_paragraph(&terminal, MT_DIM,
                     "Next: --stacks, --libraries, --segments, or memtrace diff to compare two runs.");
}

/* A run in about a dozen lines: under a job's traceback, and under a notebook's cell. */
#include "report/render/text/parts.h"
#include "report/render/text/text.h"

enum { ROLES_SHOWN = 4 };

static const mt_advice *best_cure(const mt_finding *finding) {
    return finding->advice_count > 0 && !finding->advice[0].is_futile ? finding->advice : NULL;
}

static void put_cause(const mt_terminal *terminal, const mt_finding *finding) {
    mt_put_paragraph(terminal, MT_PLAIN, finding->text);
    if (finding->advice_count > 0)
        mt_put_item(terminal, best_cure(finding) ? MT_GREEN : MT_DIM, mt_text_with_cost(finding->advice));
}

/* The OOM's own finding has advice only where no other explains it. */
static void put_oom(const mt_terminal *terminal, const mt_gpu *gpu, const char *lead_in) {
    const mt_finding *oom = gpu->findings.items, *end = oom + gpu->findings.count, *cause = oom;
    const char *who = gpu->world_size != 1
                          ? mt_format("Rank %" PRId64 ", %s. ", gpu->rank, mt_device_name(gpu))
                      : gpu->device > 0 ? mt_format("%s. ", mt_device_name(gpu))
                                        : "";
    mt_put_paragraph(terminal, MT_RED, mt_format("%s%s%s", lead_in, who, oom->text));
    while (cause < end && !best_cure(cause))
        cause++;
    if (cause == oom)
        mt_put_item(terminal, MT_GREEN, mt_text_with_cost(oom->advice));
    else if (cause < end || oom->cause)
        put_cause(terminal, cause < end ? cause : oom->cause);
    if (cause == end && !oom->cause && gpu->holders.count > 0 && gpu->holders.items->path)
        mt_put_paragraph(terminal, MT_PLAIN,
                         mt_format("No cure is known. The largest holder is `%s`, with %s.",
                                   gpu->holders.items->path, mt_size_words(gpu->holders.items->bytes)));
}

static void put_peak(const mt_terminal *terminal, const mt_report *report) {
    const mt_moment *moment = &report->lead->moment;
    mt_put_headline(terminal, report);
    mt_role order[MT_ROLES];
    size_t count = mt_rank_roles(moment->roles, order);
    for (size_t i = 0; i < count && i < ROLES_SHOWN; i++)
        mt_put_share_row(terminal, moment->roles[order[i]], mt_roles[order[i]].name, moment->allocated,
                         moment->roles[order[0]]);
    if (report->findings.count > 0)
        put_cause(terminal, report->findings.items);
}

static void put_grave_caveats(const mt_terminal *terminal, const mt_report *report, const mt_gpu *gpu) {
    mt_caveats caveats = mt_caveats_of(report, gpu);
    MT_EACH(caveat, caveats)
        if (caveat->is_grave)
            mt_put_paragraph(terminal, MT_RED, caveat->text);
    free(caveats.items);
    if (report->is_virtual)
        mt_put_paragraph(terminal, MT_DIM, MT_PREDICTION_NOTICE);
}

void mt_print_brief_report(FILE *out, const mt_report *report) {
    mt_terminal terminal = mt_terminal_for(out);
    const mt_gpu *gpu = report->out_of_memory;
    bool has_died = gpu && mt_died_of_oom(gpu) && gpu->findings.count > 0;
    if (has_died)
        put_oom(&terminal, gpu, "");
    else
        put_peak(&terminal, report);
    put_grave_caveats(&terminal, report, has_died ? gpu : report->lead);
}

void mt_print_oom_answer(FILE *out, const mt_report *report, const char *run) {
    mt_terminal terminal = mt_terminal_for(out);
    fputc('\n', out);
    put_oom(&terminal, report->out_of_memory, "memtrace: ");
    put_grave_caveats(&terminal, report, report->out_of_memory);
    /* Not wrapped, so that it can be pasted. */
    fprintf(out, "More causes and cures: memtrace report %s\n", mt_printable(mt_quoted(run)));
}

/* Findings, and their advice. */
#include "report/render/text/parts.h"

static void put_statement(const mt_terminal *terminal, const mt_report *report, const mt_finding *finding) {
    const mt_gpu *gpu = finding->gpu;
    bool is_oom = finding->kind->is_of_last_oom;
    const char *text = mt_finding_sentence(report, finding);
    if (((is_oom && !finding->cause) || finding->explains_oom) &&
        strcmp(report->lead->moment.name, "oom") != 0)
        text = mt_format("%s See the OOM itself with --at oom.", text);
    mt_put_paragraph(terminal, finding->kind->is_alarm && !finding->was_survived ? MT_RED : MT_PLAIN, text);
    if (is_oom)
        mt_put_stacks(terminal, &MT_LAST(gpu->ooms)->stacks);
}

static void put_advice(const mt_terminal *terminal, const mt_advice *advice) {
    mt_put_item(terminal, advice->is_futile ? MT_DIM : MT_GREEN, mt_text_with_cost(advice));
}

void mt_put_finding(const mt_terminal *terminal, const mt_report *report, const mt_finding *finding) {
    put_statement(terminal, report, finding);
    for (size_t i = 0; i < finding->advice_count; i++)
        put_advice(terminal, &finding->advice[i]);
}

void mt_put_findings(const mt_terminal *terminal, const mt_report *report, mt_findings_room room,
                     bool are_urgent) {
    mt_keys said = {0};
    size_t count = 0, shown = 0;
    for (size_t i = 0; i < report->distinct_findings && count < room.findings; i++) {
        const mt_finding *finding = &report->findings.items[i];
        if (finding->kind->shown == MT_WITH_RANKS_INSTEAD)
            continue;
        count++;
        bool is_shown = (mt_urgency_of(finding) < MT_WASTE) == are_urgent;
        if (is_shown && shown++ == 0 && !are_urgent)
            fputc('\n', terminal->out);
        if (is_shown)
            put_statement(terminal, report, finding);
        size_t cures = 0, futile = 0;
        for (const mt_advice *advice = finding->advice; advice < finding->advice + finding->advice_count;
             advice++) {
            size_t *given = advice->is_futile ? &futile : &cures;
            if (*given == room.advice || !mt_is_new_key(&said, advice->text, strlen(advice->text)))
                continue;
            ++*given;
            if (is_shown)
                put_advice(terminal, advice);
        }
    }
    mt_keys_free(&said);
    if (shown > 0 && are_urgent)
        fputc('\n', terminal->out);
}

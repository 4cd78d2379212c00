#include "report/render/text/parts.h"
#include "report/render/text/text.h"

enum { FINDINGS_SHOWN = 3, GUESSES_SHOWN = 4 };

static const char *headline(const mt_verdict *verdict) {
    const char *card = mt_format("%s (%s)", verdict->card.name, mt_size_words(verdict->card.capacity));
    const char *needs = mt_size_words(verdict->needs),
               *difference = mt_size_words(verdict->card.capacity - verdict->needs);
    if (verdict->fits)
        return mt_format("It fits %s: it needs %s, with %s to spare.", card, needs, difference);
    if (verdict->failure)
        return mt_format("It does not fit %s.", card);
    return verdict->needs > verdict->card.capacity
               ? mt_format("It does not fit %s: it needs %s, which is %s too much.", card, needs, difference)
               : mt_format("It does not fit %s, though it needs only %s: the allocator's cache took the "
                           "other %s. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                           card, needs, difference);
}

static void put_breakdown(const mt_terminal *terminal, const mt_verdict *verdict) {
    const mt_moment *moment = &verdict->worst->moment;
    mt_put_heading(terminal, mt_format("Counted by the job's own allocator, in %s",
                                       mt_when_words(moment->step, moment->phase)));
    mt_role order[MT_ROLES];
    for (size_t i = 0, count = mt_rank_roles(moment->roles, order); i < count; i++)
        mt_put_named_row(terminal, moment->roles[order[i]], false, mt_roles[order[i]].name, "");
    mt_put_paragraph(terminal, MT_BOLD, "Estimated");
    mt_put_named_row(terminal, moment->context, false, "context", "");
    if (moment->libraries > 0)
        mt_put_named_row(terminal, moment->libraries, false, "libraries", ", such as NCCL");
    mt_put_named_row(terminal, 0, false, "cuDNN's workspace",
                     ", of which a real card takes some for convolutions");
}

static const char *listed(const char *const *names, size_t count) {
    const char *list = "";
    for (size_t i = 0; i < count; i++)
        list = mt_listed(list, names[i]);
    return list;
}

static void put_cards(const mt_terminal *terminal, const mt_verdict *verdict) {
    const char *holding = listed(verdict->holding.items, verdict->holding.count),
               *tight = listed(verdict->tight.items, verdict->tight.count);
    fputc('\n', terminal->out);
    mt_put_paragraph(terminal, MT_PLAIN,
                     mt_format("%s%s",
                               *holding ? mt_format("Cards that hold it: %s.", holding)
                               : *tight ? "No listed card holds it with ease."
                                        : "No listed card holds it.",
                               *tight ? mt_format(" Tight, and worth a try: %s.", tight) : ""));
}

static void put_cures(const mt_terminal *terminal, const mt_verdict *verdict) {
    mt_put_heading(terminal, verdict->cures.count ? "Any one of these should make it fit"
                                                  : "No one change is enough, but these each help");
    for (size_t i = 0; i < verdict->cures.count; i++)
        mt_put_item(terminal, MT_GREEN, verdict->cures.items[i].text);
    const mt_report *report = verdict->report;
    for (size_t i = 0; verdict->cures.count == 0 && i < report->distinct_findings && i < FINDINGS_SHOWN; i++)
        mt_put_finding(terminal, report, &report->findings.items[i]);
}

static void put_guesses(const mt_terminal *terminal, const mt_gpu *gpu) {
    if (gpu->guesses.count > 0)
        mt_put_heading(terminal, "Lines that read a value which no kernel computed");
    for (size_t i = 0; i < gpu->guesses.count && i < GUESSES_SHOWN; i++)
        mt_put_item(terminal, MT_PLAIN,
                    mt_format("%s was given %s", mt_site_words(&gpu->guesses.items[i].site),
                              gpu->guesses.items[i].answer));
    if (gpu->guesses.count > GUESSES_SHOWN)
        mt_put_paragraph(terminal, MT_DIM, mt_format("--json lists all %zu.", gpu->guesses.count));
}

void mt_print_verdict_text(FILE *out, const mt_verdict *verdict) {
    mt_terminal terminal = mt_terminal_for(out);
    mt_put_paragraph(&terminal, verdict->fits ? MT_GREEN : MT_RED, headline(verdict));
    if (verdict->oom)
        mt_put_paragraph(&terminal, MT_PLAIN, verdict->oom);
    if (verdict->failure)
        mt_put_paragraph(&terminal, MT_PLAIN, verdict->failure);
    mt_put_facts(&terminal, verdict->worst);
    for (size_t i = 0; i < verdict->warnings.count; i++)
        mt_put_paragraph(&terminal, MT_RED, verdict->warnings.items[i]);
    mt_put_prediction_notice(&terminal);
    put_breakdown(&terminal, verdict);
    if (!verdict->failure)
        put_cards(&terminal, verdict);
    if (!verdict->fits && verdict->report->findings.count > 0)
        put_cures(&terminal, verdict);
    put_guesses(&terminal, verdict->worst);
    fputc('\n', out);
    mt_put_paragraph(&terminal, MT_DIM,
                     mt_format("Next: memtrace report %s", mt_quoted(verdict->report->run)));
}

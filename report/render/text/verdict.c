#include "report/render/text/parts.h"
#include "report/render/text/text.h"

enum { GUESSES_SHOWN = 4, CARDS_SHOWN = 8 };

static const char *headline(const mt_verdict *verdict) {
    const char *card = mt_format("%s (%s)", verdict->card.name, mt_size_words(verdict->card.capacity));
    const char *needs = mt_size_words(verdict->needs), *at_least = verdict->is_lower_bound ? "at least " : "",
               *difference = mt_size_words(verdict->card.capacity - verdict->needs);
    if (verdict->fits == MT_UNKNOWN)
        return mt_format("Cannot tell whether it fits %s: it needs at least %s.", card, needs);
    if (verdict->fits)
        return mt_format("It fits %s: it needs %s, with %s to spare.", card, needs, difference);
    if (verdict->needs > verdict->card.capacity)
        return mt_format("It does not fit %s: it needs %s%s, which is %s too much.", card, at_least, needs,
                         difference);
    return verdict->is_lower_bound
               ? mt_format("It does not fit %s.", card)
               : mt_format(
                     "It does not fit %s, though it needs only %s: the allocator's cache took the other %s.",
                     card, needs, difference);
}

static void put_evidence(const mt_terminal *terminal, const mt_verdict *verdict) {
    if (verdict->is_close && verdict->fits != MT_UNKNOWN)
        mt_put_paragraph(
            terminal, MT_RED,
            mt_format("It is close: by the estimates below it needs %s to %s, so a real card may go "
                      "either way.",
                      mt_size_words(verdict->least), mt_size_words(verdict->most)));
    mt_put_paragraph(terminal, MT_PLAIN, verdict->failure);
    mt_put_paragraph(terminal, MT_PLAIN, verdict->oom);
    mt_put_paragraph(terminal, MT_PLAIN, verdict->trend);
    const char *covered = verdict->covered.sentence;
    MT_EACH_POINTER(sentence, verdict->covered.untried)
        covered = mt_format("%s %s", covered, sentence);
    mt_put_paragraph(terminal, MT_PLAIN, covered);
    if (verdict->skewed_needs != MT_UNKNOWN)
        mt_put_paragraph(
            terminal, MT_PLAIN,
            mt_format("That is with tokens spread evenly over the experts, which is the best case. If "
                      "half of them choose the same experts, it needs %s.",
                      mt_size_words(verdict->skewed_needs)));
}

static void put_breakdown(const mt_terminal *terminal, const mt_verdict *verdict) {
    const mt_moment *moment = &verdict->worst->moment;
    mt_put_heading(terminal, mt_format("Counted by the job's own allocator, in %s",
                                       mt_when_words(moment->step, moment->phase)));
    mt_role order[MT_ROLES];
    for (size_t i = 0, count = mt_rank_roles(moment->roles, order); i < count; i++)
        mt_put_named_row(terminal, moment->roles[order[i]], false, mt_roles[order[i]].name, "");
    mt_put_paragraph(terminal, MT_BOLD, "Estimated");
    MT_EACH(estimate, verdict->estimates)
        mt_put_named_row(terminal, estimate->bytes, false, estimate->name,
                         mt_format(", %s: %s to %s", estimate->remark, mt_size_words(estimate->least),
                                   mt_size_words(estimate->most)));
    if (verdict->growth > 0)
        mt_put_named_row(terminal, verdict->growth, false, "growth", ", to the job's end");
    if (verdict->fallback > 0)
        mt_put_paragraph(
            terminal, MT_DIM,
            mt_format("Of the workspace, %s is an estimate for cuDNN, which takes less on a full card.",
                      mt_size_words(verdict->fallback)));
    if (verdict->worst->managed_note && !verdict->card.shares_host_memory)
        mt_put_paragraph(terminal, MT_PLAIN, verdict->worst->managed_note);
}

static void put_host_need(const mt_terminal *terminal, const mt_verdict *verdict) {
    if (verdict->host_needs == MT_UNKNOWN || verdict->card.shares_host_memory)
        return;
    const char *others =
        verdict->world_size > 1
            ? mt_format(" for this rank, or %s for a machine with %" PRId64 " like it",
                        mt_size_words(verdict->host_needs * verdict->ranks_on_host), verdict->ranks_on_host)
            : "";
    mt_put_paragraph(
        terminal, MT_PLAIN,
        mt_format("The real job needs about %s of host RAM%s.", mt_size_words(verdict->host_needs), others));
}

static const char *smallest_of(const mt_sentences *cards) {
    const char *names = "";
    MT_EACH_POINTER(name, *MT_FIRST(*cards, CARDS_SHOWN))
        names = mt_listed(names, name);
    return cards->count > CARDS_SHOWN ? mt_format("%s and %zu more", names, cards->count - CARDS_SHOWN)
                                      : names;
}

static void put_cards(const mt_terminal *terminal, const mt_verdict *verdict) {
    const char *roomy = smallest_of(&verdict->roomy), *tight = smallest_of(&verdict->tight);
    fputc('\n', terminal->out);
    mt_put_paragraph(terminal, MT_PLAIN,
                     mt_format("%s%s",
                               *roomy   ? mt_format("Cards that hold it: %s.", roomy)
                               : *tight ? "No listed card holds it with ease."
                                        : "No listed card holds it.",
                               *tight ? mt_format(" Tight, and worth a try: %s.", tight) : ""));
}

static void put_guesses(const mt_terminal *terminal, const mt_gpu *gpu) {
    if (gpu->guesses.count > 0)
        mt_put_heading(terminal, "Lines that read a value which no kernel computed");
    MT_EACH(guess, *MT_FIRST(gpu->guesses, GUESSES_SHOWN))
        mt_put_item(terminal, MT_PLAIN,
                    mt_format("%s was given %s", mt_site_words(&guess->site), guess->answer));
    if (gpu->guesses.count > GUESSES_SHOWN)
        mt_put_paragraph(terminal, MT_DIM, mt_format("--json lists all %zu.", gpu->guesses.count));
}

void mt_print_verdict_text(FILE *out, const mt_verdict *verdict) {
    mt_terminal terminal = mt_terminal_for(out);
    if (verdict->variation)
        mt_put_variation(&terminal, verdict);
    mt_put_paragraph(&terminal, verdict->fits == true ? MT_GREEN : MT_RED, headline(verdict));
    put_evidence(&terminal, verdict);
    mt_put_facts(&terminal, verdict->worst);
    MT_EACH_POINTER(warning, verdict->warnings)
        mt_put_paragraph(&terminal, MT_RED, warning);
    mt_put_paragraph(&terminal, MT_DIM, MT_PREDICTION_NOTICE);
    put_breakdown(&terminal, verdict);
    put_host_need(&terminal, verdict);
    if (!verdict->is_lower_bound)
        put_cards(&terminal, verdict);
    if (verdict->fits == false)
        mt_put_ways_forward(&terminal, verdict);
    put_guesses(&terminal, verdict->worst);
    fputc('\n', out);
    mt_put_paragraph(&terminal, MT_DIM,
                     mt_format("Next: memtrace report %s", mt_quoted(verdict->report->run)));
}

/* What would make a job fit: cures, plans, and the search for the largest value. */
#include "report/render/text/parts.h"

#include <math.h>

enum { FINDINGS_SHOWN = 3, PLANS_SHOWN = 4, BAR_WIDTH = 30 };

static const char *cost_words(const mt_plan *plan) {
    static const char *const words[] = {"is free", "costs time", "changes the result", "needs more GPUs"};
    mt_cost most = MT_COSTS_NOTHING;
    int64_t ram = 0;
    for (size_t i = 0; i < plan->count; i++) {
        most = mt_cost_of(&plan->changes[i]) > most ? mt_cost_of(&plan->changes[i]) : most;
        ram = mt_higher(ram, plan->changes[i].ram);
    }
    return ram ? mt_format("%s, and takes %s of RAM", words[most], mt_size_words(ram)) : words[most];
}

static void put_plan(const mt_terminal *terminal, const mt_verdict *verdict, const mt_plan *plan,
                     size_t number) {
    const char *standing = plan->was_tried ? "tried"
                           : plan->remark  ? mt_format("only predicted, since %s", plan->remark)
                                           : "only predicted";
    mt_put_paragraph(terminal, MT_BOLD,
                     mt_format("%zu. Needs %s (%s). It %s.", number,
                               mt_size_words(plan->peak + plan->beside + verdict->estimated), standing,
                               cost_words(plan)));
    for (size_t i = 0; i < plan->count; i++)
        mt_put_item(terminal, MT_GREEN, plan->changes[i].action);
}

/* A tried plan is always shown, and so is the last if it is the one with more GPUs. */
static void put_plans(const mt_terminal *terminal, const mt_verdict *verdict) {
    mt_put_heading(terminal, verdict->has_tried_plans ? "Plans, least disruptive first"
                                                      : "Plans, least disruptive first; --plan tries them");
    size_t shown = 0;
    MT_EACH(plan, verdict->plans) {
        bool needs_gpus = false;
        for (size_t i = 0; i < plan->count; i++)
            needs_gpus |= mt_cost_of(&plan->changes[i]) == MT_COSTS_GPUS;
        if (shown < PLANS_SHOWN || plan->was_tried || needs_gpus)
            put_plan(terminal, verdict, plan, ++shown);
    }
}

static bool is_in_plans(const mt_verdict *verdict, const mt_advice *cure) {
    MT_EACH(plan, verdict->plans)
        if (cure->setting && plan->changes[0].setting && strcmp(cure->setting, plan->changes[0].setting) == 0)
            return true;
    return false;
}

void mt_put_ways_forward(const mt_terminal *terminal, const mt_verdict *verdict) {
    size_t shown = 0;
    MT_EACH(cure, verdict->cures) {
        if (mt_is_kind_in_plans(cure->kind) || is_in_plans(verdict, cure))
            continue;
        if (shown++ == 0)
            mt_put_heading(terminal, "Any one of these should make it fit");
        mt_put_item(terminal, MT_GREEN, mt_text_with_cost(cure));
    }
    if (verdict->plans.count > 0)
        put_plans(terminal, verdict);
    if (verdict->plans.count == 0 && shown == 0) {
        mt_put_heading(terminal, "No plan is sure to make it fit");
        const mt_report *report = verdict->report;
        mt_put_paragraph(terminal, MT_PLAIN,
                         verdict->obstacle  ? verdict->obstacle
                         : verdict->failure ? "Its whole need is not known."
                         : verdict->trend   ? "Its memory must stop rising first."
                                            : "memtrace knows changes only for PyTorch. Try a larger card.");
        for (size_t i = 0; i < report->distinct_findings; i++)
            if (report->findings.items[i].advice_count > 0 && shown++ < FINDINGS_SHOWN)
                mt_put_finding(terminal, report, &report->findings.items[i]);
    }
}

void mt_put_variation(const mt_terminal *terminal, const mt_verdict *verdict) {
    const mt_variation *of = verdict->variation;
    const char *range = mt_format("from %" PRId64 " to %" PRId64, of->low, of->high);
    mt_put_paragraph(terminal, MT_BOLD,
                     of->largest == MT_UNKNOWN ? mt_format("No %s %s fits. The rest is about %s=%" PRId64 ".",
                                                           of->name, range, of->name, of->low)
                                               : mt_format("The largest %s %s that fits is %" PRId64 ".",
                                                           of->name, range, of->largest));
    int64_t most = verdict->card.capacity;
    MT_EACH(run, of->runs)
        most = mt_higher(most, run->needs);
    MT_EACH(run, of->runs) {
        fprintf(terminal->out, "%10" PRId64 " %11s  ", run->value, mt_size_words(run->needs));
        mt_put(terminal, run->fits ? MT_GREEN : MT_RED, run->fits ? "fits          " : "does not fit  ");
        for (int i = 0; i < (int)ceil(BAR_WIDTH * (double)run->needs / (double)most); i++)
            fputc('#', terminal->out);
        fputc('\n', terminal->out);
    }
    fputc('\n', terminal->out);
}

#include "report/query/verdicts/verdict.h"

#include "report/query/verdicts/evidence.h"
#include "report/query/verdicts/lone_rank.h"

static void list_cards(mt_verdict *verdict, const mt_candidate_cards *cards) {
    const mt_gpu *worst = verdict->worst;
    MT_EACH(card, *cards) {
        if (card->shares_host_memory && !verdict->card.shares_host_memory) /* Only a run on it can tell. */
            continue;
        int64_t room = card->capacity - card->context - worst->moment.libraries - verdict->growth;
        bool was_tried = card->capacity == verdict->card.capacity && card->context == verdict->card.context;
        if (was_tried ? verdict->fits == true : room >= worst->max_reserved)
            *MT_APPEND(verdict->roomy) = card->name;
        else if (!was_tried && room >= worst->max_allocated)
            *MT_APPEND(verdict->tight) = card->name;
    }
}

static void add_cure(mt_verdict *verdict, const mt_advice *advice, mt_keys *seen) {
    if (mt_is_new_key(seen, advice->kind, strlen(advice->kind)))
        *MT_APPEND(verdict->cures) = *advice;
}

/* Waste goes first. A what-if is of the steps that ran, so only the cure of the growth itself holds for those
 * that did not. */
static void list_cures(mt_verdict *verdict) {
    const mt_gpu *worst = verdict->worst;
    bool rises = verdict->growth > 0 || verdict->trend;
    mt_keys seen = {0};
    MT_EACH(finding, worst->findings) {
        bool is_growth = strcmp(finding->kind->name, "growth") == 0;
        for (const mt_advice *advice = finding->advice; advice < finding->advice + finding->advice_count;
             advice++) {
            bool is_planned = mt_is_kind_in_plans(advice->kind) || advice->reserved;
            if ((is_growth || (!rises && !is_planned)) && advice->peak != MT_UNKNOWN && advice->saves > 0 &&
                !advice->is_futile && advice->peak + verdict->estimated <= verdict->card.capacity)
                add_cure(verdict, advice, &seen);
        }
    }
    if (!rises) {
        MT_EXTEND(verdict->plans, worst->plans);
        verdict->obstacle = worst->obstacle;
    }
    MT_EACH(plan, verdict->plans)
        if (plan->count == 1)
            add_cure(verdict, plan->changes, &seen);
    mt_keys_free(&seen);
}

static void list_warnings(mt_verdict *verdict, int64_t gpus) {
    const mt_gpu *worst = verdict->worst;
    mt_sentences *warnings = &verdict->warnings;
    if (worst->uses_torch && (worst->step_source != MT_STEPS_BY_OPTIMIZER || worst->steps == 0))
        *MT_APPEND(*warnings) =
            "No optimizer step was seen. If this job trains, it needs more than is shown.";
    else if (worst->uses_torch && worst->steps == 1)
        *MT_APPEND(*warnings) = "Only one step ran. The second usually needs more, since the "
                                "optimizer's state is there from its start.";
    if (worst->uses_torch && !worst->follows_values)
        *MT_APPEND(*warnings) =
            "No values were computed, so each branch on one followed a zero. Python must not be started with "
            "-E, -I or -S, or with another PYTHONPATH.";
    if (verdict->fits == true && worst->ooms.count > 0)
        *MT_APPEND(*warnings) = "It fits only by catching an OOM and going on.";
    for (size_t i = 0; i < verdict->report->distinct_findings && verdict->fits != false; i++) {
        const mt_finding *finding = &verdict->report->findings.items[i];
        if (finding->gpu && finding->kind->urgency == MT_RISING)
            *MT_APPEND(*warnings) = finding->text;
    }
    if (worst->managed > 0 && !verdict->card.shares_host_memory &&
        verdict->needs + worst->managed > verdict->card.capacity)
        *MT_APPEND(*warnings) = mt_format("Not all of the %s of paged memory fits beside it. The rest moves "
                                          "to and from RAM, which is slow.",
                                          mt_size_words(worst->managed));
    if ((int64_t)verdict->report->gpus.count < gpus)
        *MT_APPEND(*warnings) =
            mt_format("It used %zu of the %" PRId64
                      " GPUs. To use them all, start it with torchrun --nproc-per-node %" PRId64 ".",
                      verdict->report->gpus.count, gpus, gpus);
}

void mt_complete_verdict(mt_verdict *verdict, const mt_candidate_cards *others, int64_t gpus) {
    verdict->needs = verdict->estimated = verdict->least = verdict->most = verdict->skewed_needs = MT_UNKNOWN;
    verdict->host_needs = MT_UNKNOWN;
    if (verdict->report)
        mt_count_need(verdict);
    verdict->has_failed = verdict->fits == MT_UNKNOWN;
    if (verdict->worst && verdict->has_failed)
        mt_explain_lone_failure(verdict);
    if (!verdict->worst || verdict->has_failed)
        return;
    verdict->is_lower_bound = verdict->failure != NULL;
    mt_weigh_evidence(verdict);
    int64_t capacity = verdict->card.capacity;
    verdict->is_close = verdict->is_close || (verdict->fits != MT_UNKNOWN && verdict->least <= capacity &&
                                              verdict->most - verdict->fallback > capacity);
    list_warnings(verdict, gpus);
    mt_explain_lone_rank(verdict);
    if (!verdict->is_lower_bound)
        list_cards(verdict, others);
    if (verdict->fits == false && (!verdict->failure || verdict->needs > capacity))
        list_cures(verdict);
}

void mt_verdict_free(mt_verdict *verdict) {
    free((void *)verdict->roomy.items);
    free((void *)verdict->tight.items);
    free((void *)verdict->warnings.items);
    free((void *)verdict->covered.untried.items);
    free(verdict->estimates.items);
    free(verdict->cures.items);
    free(verdict->plans.items);
}

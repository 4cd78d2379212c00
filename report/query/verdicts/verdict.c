#include "report/query/verdicts/verdict.h"

static void list_cards(mt_verdict *verdict, const mt_candidate_cards *cards) {
    const mt_gpu *worst = verdict->worst;
    MT_EACH(card, *cards) {
        int64_t room = card->capacity - card->context - worst->moment.libraries;
        bool was_tried = card->capacity == verdict->card.capacity && card->context == verdict->card.context;
        if (was_tried ? verdict->fits == true : room >= worst->max_reserved)
            *MT_APPEND(verdict->roomy) = card->name;
        else if (!was_tried && room >= worst->max_allocated)
            *MT_APPEND(verdict->tight) = card->name;
    }
}

static void list_cures(mt_verdict *verdict) {
    mt_keys seen = {0};
    MT_EACH(finding, verdict->worst->findings) {
        for (const mt_advice *advice = finding->advice; advice < finding->advice + finding->advice_count;
             advice++) {
            if (advice->peak != MT_UNKNOWN && advice->saves > 0 && !advice->is_futile &&
                advice->peak + verdict->estimated <= verdict->card.capacity &&
                mt_is_new_key(&seen, advice->kind, strlen(advice->kind)))
                *MT_APPEND(verdict->cures) = *advice;
        }
    }
    mt_keys_free(&seen);
}

static void list_warnings(mt_verdict *verdict, int64_t gpus) {
    const mt_gpu *worst = verdict->worst;
    if (worst->uses_torch && (worst->step_source != MT_STEPS_BY_OPTIMIZER || worst->steps == 0))
        *MT_APPEND(verdict->warnings) =
            "No optimizer step was seen. If this job trains, it needs more than is shown.";
    else if (worst->uses_torch && worst->steps == 1)
        *MT_APPEND(verdict->warnings) = "Only one step ran. The second usually needs more, since the "
                                        "optimizer's state is there from its start.";
    if (worst->uses_torch && !worst->follows_values)
        *MT_APPEND(verdict->warnings) =
            "No values were computed, so each branch on one followed a zero. Python must not be started with "
            "-E, -I or -S, or with another PYTHONPATH.";
    if (verdict->fits == true && worst->ooms.count > 0)
        *MT_APPEND(verdict->warnings) = "It fits only by catching an OOM and going on.";
    for (size_t i = 0; i < verdict->report->distinct_findings && verdict->fits == true; i++) {
        const mt_finding *finding = &verdict->report->findings.items[i];
        if (finding->gpu && finding->kind->urgency == MT_RISING)
            *MT_APPEND(verdict->warnings) = mt_format("It may not fit for long. %s", finding->text);
    }
    if ((int64_t)verdict->report->gpus.count < gpus)
        *MT_APPEND(verdict->warnings) =
            mt_format("It used %zu of the %" PRId64
                      " GPUs. To use them all, start it with torchrun --nproc-per-node %" PRId64 ".",
                      verdict->report->gpus.count, gpus, gpus);
}

void mt_complete_verdict(mt_verdict *verdict, const mt_candidate_cards *others, int64_t gpus) {
    const mt_report *report = verdict->report;
    verdict->needs = verdict->estimated = MT_UNKNOWN;
    if (!report)
        return;
    MT_EACH(gpu, report->gpus) {
        int64_t estimated = gpu->moment.libraries + gpu->moment.context;
        if (gpu->max_allocated + estimated > verdict->needs) {
            verdict->worst = gpu;
            verdict->estimated = estimated;
            verdict->needs = gpu->max_allocated + estimated;
        }
    }
    if (!verdict->worst || verdict->fits == MT_UNKNOWN)
        return;
    list_warnings(verdict, gpus);
    if (verdict->failure)
        return;
    list_cards(verdict, others);
    if (!verdict->fits)
        list_cures(verdict);
}

void mt_verdict_free(mt_verdict *verdict) {
    free((void *)verdict->roomy.items);
    free((void *)verdict->tight.items);
    free((void *)verdict->warnings.items);
    free(verdict->cures.items);
}

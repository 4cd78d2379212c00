#include "report/query/verdicts/evidence.h"

/* A rise that would take longer than this to fill the card does not matter. */
enum { LONGEST_JOB = 1000000 };

static void doubt(mt_verdict *verdict, const char *reason) {
    if (verdict->fits == true) {
        verdict->fits = MT_UNKNOWN;
        verdict->failure = reason;
    }
    verdict->is_lower_bound = true;
}

/* A finding goes by the tensors that pile up, and so is not misled by batches that differ. */
static const mt_finding *growth_of(const mt_gpu *gpu) {
    MT_EACH(finding, gpu->findings)
        if (strcmp(finding->kind->name, "growth") == 0 && finding->kind->is_alarm)
            return finding;
    return NULL;
}

static int64_t steps_left(const mt_verdict *verdict, const mt_job_status *status, bool counts_calls) {
    if (!verdict->was_stopped && !verdict->late_failure)
        return status->skipped;
    return counts_calls && status->tokens != MT_UNKNOWN ? status->tokens : status->left;
}

static void extend_rise(mt_verdict *verdict, const mt_gpu *gpu, const mt_job_status *status) {
    bool counts_calls = gpu->step_source == MT_STEPS_BY_MODULE;
    const mt_finding *growth = growth_of(gpu);
    mt_rise rise = gpu->rise;
    bool is_generating = counts_calls && status->tokens != MT_UNKNOWN && verdict->was_stopped && rise.rate;
    int64_t rate = is_generating ? rise.rate : growth ? growth->bytes : verdict->was_rising ? rise.rate : 0;
    int64_t left = is_generating || growth ? steps_left(verdict, status, counts_calls) : MT_UNKNOWN;
    if (rate <= 0 || left == 0)
        return;
    const char *unit = is_generating ? "token" : counts_calls ? "call" : "step";
    int64_t top = rise.top ? rise.top : gpu->max_allocated;
    const char *rises = mt_format("Its memory rises by %s a %s", mt_size_words(rate), unit);
    if (left == MT_UNKNOWN) {
        int64_t until_full = (verdict->card.capacity - verdict->estimated - top) / rate;
        if (until_full < LONGEST_JOB)
            doubt(verdict,
                  mt_format("%s, so the card is full in about %s more, and the job's end is not known.",
                            rises, mt_count_words(mt_higher(until_full, 1))));
        verdict->trend = verdict->fits == false ? mt_format("%s, with no known end.", rises) : verdict->trend;
        return;
    }
    double end = (double)top + (double)rate * (double)left - (double)verdict->worst->max_allocated;
    int64_t more = end < (double)(INT64_MAX / 4) ? (int64_t)end : INT64_MAX / 4;
    if (more <= verdict->growth)
        return;
    verdict->growth = more;
    int64_t room = verdict->card.capacity - verdict->estimated - top;
    if (room / rate < left)
        verdict->obstacle = mt_format(
            "The card is full after about %s %ss in all.%s",
            mt_count_words((int64_t)gpu->steps + mt_higher(room / rate, 0)), unit,
            is_generating ? " Lower max_new_tokens to that, or generate fewer sequences at once." : "");
    verdict->trend = mt_format("%s. The need is extended over the %s %ss that did not run.", rises,
                               mt_count_words(left), unit);
}

static const char *what_ran(const mt_verdict *verdict, const mt_job_status *status) {
    const mt_coverage_of_job *covered = &verdict->covered;
    bool counts_calls = verdict->worst->step_source == MT_STEPS_BY_MODULE;
    const char *parts = covered->steps == 0
                            ? ""
                            : mt_format("%s %s%s", mt_count_words((int64_t)covered->steps),
                                        counts_calls ? "model call" : "step", covered->steps == 1 ? "" : "s");
    MT_EACH_POINTER(phrase, status->ran)
        parts = mt_listed(parts, phrase);
    parts = covered->evaluation ? mt_listed(parts, "an evaluation") : parts;
    parts = covered->save ? mt_listed(parts, "a save") : parts;
    const char *end = !covered->finished      ? "Whatever the script does later was not tried."
                      : status->was_shortened ? "The script ran to its end, with its loops cut short."
                                              : "The script ran to its end.";
    const char *missed = covered->evaluation || covered->save || covered->finished || counts_calls
                             ? ""
                             : "No evaluation or save was seen. ";
    if (verdict->fits == false && *parts)
        return mt_format("It ran %s%s.", parts, status->was_shortened ? ", with its loops cut short" : "");
    return *parts ? mt_format("It ran %s. %s%s", parts, missed, end) : end;
}

static void weigh_rank(mt_verdict *verdict, const mt_gpu *gpu, mt_keys *said) {
    const mt_job_status *status = &gpu->status;
    mt_coverage_of_job *covered = &verdict->covered;
    covered->evaluation |= status->has_evaluated;
    covered->save |= status->has_saved;
    /* What a script has not done by its end, it does not do; unless its loops were cut short, or were empty.
     */
    if (status->awaits.count > 0 && (!covered->finished || status->was_shortened || gpu->steps == 0))
        doubt(verdict, status->awaits.items[0]);
    MT_EACH_POINTER(sentence, status->untried)
        if (mt_is_new_key(said, sentence, strlen(sentence)))
            *MT_APPEND(covered->untried) = sentence;
    extend_rise(verdict, gpu, status);
}

void mt_weigh_evidence(mt_verdict *verdict) {
    mt_coverage_of_job *covered = &verdict->covered;
    covered->steps = verdict->worst->steps;
    covered->finished = !verdict->was_stopped && !verdict->failure && !verdict->late_failure;
    mt_keys said = {0};
    int fits = verdict->fits;
    MT_EACH(gpu, verdict->report->gpus)
        weigh_rank(verdict, gpu, &said);
    mt_keys_free(&said);
    if (verdict->late_failure)
        doubt(verdict, verdict->late_failure);

    verdict->needs += verdict->growth;
    verdict->least += verdict->growth;
    verdict->most += verdict->growth;
    bool was_counted_whole = !verdict->growth && !verdict->card.shares_host_memory;
    if (fits == true && !was_counted_whole && verdict->needs > verdict->card.capacity) {
        verdict->fits = false;
        verdict->failure = NULL;
    }
    verdict->is_close = verdict->fits == true && verdict->skewed_needs > verdict->card.capacity;
    if (verdict->is_close)
        doubt(verdict, "It fits if tokens are spread evenly over the experts, and not if routing is skewed.");
    covered->sentence = what_ran(verdict, &verdict->worst->status);
}

#include "tools/fit/plan.h"

#include <stdio.h>

enum { ENOUGH_PLANS = 2, MOST_RUNS = 5 };

typedef enum { FITS, DOES_NOT_FIT, UNTRIED } result;

static bool has(const mt_plan *plan, const char *kind) {
    for (size_t i = 0; i < plan->count; i++)
        if (strcmp(plan->changes[i].kind, kind) == 0)
            return true;
    return false;
}

static bool is_in(const mt_sentences *list, const char *word) {
    MT_EACH_POINTER(each, *list)
        if (strcmp(each, word) == 0)
            return true;
    return false;
}

/* Why the run did not have all of the plan's changes, or NULL. */
static const char *what_was_missed(const mt_plan *plan, const mt_verdict *verdict) {
    if (verdict->has_failed || !verdict->worst)
        return "the job failed with it";
    const mt_job_status *status = &verdict->worst->status;
    if (status->lacks.count > 0)
        return mt_format("%s is not installed", status->lacks.items[0]);
    for (const mt_advice *change = plan->changes; change < plan->changes + plan->count; change++)
        if (strcmp(change->kind, "expandable_segments") != 0 && strcmp(change->kind, "more_ranks") != 0 &&
            !is_in(&status->applied, change->kind))
            return "the script has no setting for it that memtrace can reach";
    return verdict->fits == MT_UNKNOWN ? "the run could not tell" : NULL;
}

/* Where the setting is to be typed: what the advice says after it. */
static const char *place_of(const mt_advice *change) {
    const char *at = change->setting ? strstr(change->action, change->setting) : NULL;
    return at ? at + strlen(change->setting) : "";
}

static mt_error try_plan(mt_dry_run dry_run, const char *folder, const mt_verdict *original, mt_plan *plan,
                         result *outcome) {
    const char *words = "";
    dry_run.changes = "";
    for (const mt_advice *change = plan->changes; change < plan->changes + plan->count; change++) {
        dry_run.changes = mt_format("%s%s\t%" PRId64 "\t%s\t%s\n", dry_run.changes, change->kind,
                                    change->value, change->setting ? change->setting : "", place_of(change));
        dry_run.world_size = strcmp(change->kind, "more_ranks") == 0 ? change->value : dry_run.world_size;
        words = mt_listed(words, change->setting ? change->setting : change->action);
    }
    fprintf(stderr, "memtrace: trying it with %s\n", words);
    dry_run.expands_segments = has(plan, "expandable_segments");
    dry_run.keeps_stdout = false;
    dry_run.ends_at_oom = true;
    mt_trial trial;
    mt_error error = mt_try_job(dry_run, folder, &trial);
    const mt_verdict *verdict = &trial.verdict;
    plan->remark = error ? NULL : what_was_missed(plan, verdict);
    *outcome = error || plan->remark ? UNTRIED : verdict->fits ? FITS : DOES_NOT_FIT;
    if (*outcome == FITS) {
        plan->was_tried = true;
        plan->peak = verdict->needs - verdict->estimated;
        plan->beside = verdict->estimated - original->estimated;
        for (size_t i = 0; i < plan->count; i++)
            plan->changes[i].was_tried = true;
    }
    mt_close_trial(&trial);
    return error;
}

/* The same plan with more room, or false. Holes in the cache are the usual reason that a prediction fails. */
static bool strengthen(mt_plan *plan, const mt_verdict *verdict) {
    const char *allocator = verdict->worst->ran.allocator;
    if (has(plan, "expandable_segments") || plan->count == MT_MOST_CHANGES || !allocator ||
        strcmp(allocator, "native") != 0)
        return false;
    plan->changes[plan->count++] = mt_expandable_segments(plan->peak);
    return true;
}

mt_error mt_try_plans(const mt_dry_run *dry_run, const char *folder, mt_verdict *verdict) {
    size_t runs = 0, fitted = 0, kept = 0;
    mt_error error = NULL;
    MT_EACH(plan, verdict->plans) {
        result outcome = UNTRIED;
        if (has(plan, "sharding"))
            plan->remark = "memtrace cannot shard a script's model for it";
        for (bool is_due = !plan->remark; is_due && !error && fitted < ENOUGH_PLANS && runs < MOST_RUNS;) {
            error = try_plan(*dry_run, mt_format("%s/plan-%zu", folder, ++runs), verdict, plan, &outcome);
            is_due = outcome == DOES_NOT_FIT && strengthen(plan, verdict);
            outcome = is_due ? UNTRIED : outcome;
        }
        fitted += outcome == FITS;
        if (outcome != DOES_NOT_FIT)
            verdict->plans.items[kept++] = *plan;
    }
    if (kept == 0 && verdict->plans.count > 0)
        verdict->obstacle = "Each plan that memtrace predicted was tried, and ran out of memory.";
    verdict->plans.count = kept;
    return error;
}

#include "report/findings/findings.h"

#include "report/findings/plans/plans.h"
#include "report/findings/rules.h"

/* How many findings the one-screen report shows. */
enum { FINDINGS_SHOWN = 3 };

/* Waste goes before what the job needs if its cure takes this part off the peak. */
enum { PEAK_IN_MAJOR_WASTE = 10 };

static const mt_rule *const rules[] = {
#define RULE(name) &mt_##name##_rule,
#include "report/findings/rules.def"
    NULL,
};

static int by_importance(const void *a, const void *b) {
    const mt_finding *first = a, *second = b;
    int order = mt_compare(mt_urgency_of(first), mt_urgency_of(second));
    order = order ? order : mt_compare(second->explains_oom, first->explains_oom);
    return order ? order : mt_compare((uint64_t)second->bytes, (uint64_t)first->bytes);
}

bool mt_is_advised(const mt_gpu *gpu, const char *kind) {
    MT_EACH(finding, gpu->findings) {
        for (size_t i = 0; i < finding->advice_count; i++)
            if (strcmp(finding->advice[i].kind, kind) == 0)
                return true;
    }
    return false;
}

/* Drops the last finding if it only sums up others and would push one out of sight. Its advice stays. */
static void drop_summary_finding(mt_gpu *gpu) {
    if (gpu->findings.count <= FINDINGS_SHOWN)
        return;
    const mt_finding whole = *MT_LAST(gpu->findings);
    size_t parts = 0;
    MT_EACH(finding, gpu->findings)
        parts += finding->kind->part_of == whole.kind;
    if (parts < 2)
        return;
    gpu->findings.count--;
    MT_SORT(gpu->findings, by_importance);
    for (size_t i = 0; i < whole.advice_count; i++)
        if (!mt_is_advised(gpu, whole.advice[i].kind))
            mt_add_advice(gpu->findings.items, whole.advice[i]);
}

static bool has_finding(const mt_gpu *gpu, const mt_rule *rule) {
    MT_EACH(finding, gpu->findings)
        if (finding->kind == &rule->kind)
            return true;
    return false;
}

/* Little waste is ranked by its bytes, but always above the fixed cost, for which there is no cheap cure. */
static void rank_waste(const mt_peak_window *window, mt_gpu *gpu) {
    MT_EACH(finding, gpu->findings)
        if (finding->kind->urgency == MT_WASTE && !has_finding(gpu, &mt_fixed_cost_rule))
            finding->is_minor |= finding->advice[0].saves < window->peak / PEAK_IN_MAJOR_WASTE;
}

/* A leak or large waste makes a little fragmentation fatal, and is then the truer cause. */
static void find_cause_of_oom(const mt_peak_window *window, mt_gpu *gpu) {
    mt_finding *oom = gpu->findings.items, *cause = oom + 1, *end = oom + gpu->findings.count;
    if (gpu->findings.count < 2 || oom->kind != &mt_oom_rule.kind)
        return;
    for (mt_finding *other = cause + 1; other < end && cause->kind == &mt_fragmentation_rule.kind; other++)
        if (mt_urgency_of(other) <= MT_WASTE && other->advice[0].saves > cause->bytes)
            cause = other;
    if (!window->died_of_oom && mt_urgency_of(cause) > MT_RISING)
        return;
    cause->explains_oom = true;
    MT_SORT(gpu->findings, by_importance);
    oom->cause = cause = oom + 1;
    for (size_t i = 0; i < oom->advice_count; i++)
        mt_append_advice(cause, oom->advice[i]);
    oom->advice_count = 0;
}

/* A job may expect OOMs, as when it searches for the largest batch. */
static void excuse_recovered_oom(mt_gpu *gpu) {
    static const mt_finding_kind recovered = {"oom", MT_FATAL, .is_alarm = false, .is_of_last_oom = true};
    mt_finding *oom = gpu->findings.items;
    if (gpu->ooms.count > 0 && oom->was_survived && !MT_LAST(gpu->ooms)->ended_work && !oom->cause &&
        gpu->index->devices.last_progress > MT_LAST(gpu->index->devices.facts[gpu->device]->ooms)->event)
        oom->kind = &recovered;
}

/* After an OOM, a smaller batch is the first thing that people try, so say whether it will help. */
static void judge_smaller_batch(const mt_peak_window *window, mt_gpu *gpu) {
    if (mt_is_advised(gpu, "smaller_batch") || has_finding(gpu, &mt_failed_attempt_rule) ||
        has_finding(gpu, &mt_growth_rule))
        return;
    mt_finding *oom = gpu->findings.items, *last = oom->cause ? oom + 1 : oom, offered = {0};
    mt_offer(window, &offered, mt_advise_smaller_batch(window, gpu));
    if (offered.advice_count > 0)
        mt_append_advice(last, offered.advice[0]);
}

/* The shortfall comes first, and has the changes that are each enough. */
static void add_plans(const mt_peak_window *window, mt_gpu *gpu) {
    if (!gpu->has_allocator || has_finding(gpu, &mt_growth_rule)) /* No change of size cures a leak. */
        return;
    mt_make_plans(window, gpu);
    MT_EACH(plan, gpu->plans)
        if (plan->count == 1 && !mt_is_advised(gpu, plan->changes[0].kind))
            mt_append_advice(gpu->findings.items, plan->changes[0]);
}

void mt_explain_last_oom(mt_gpu *gpu) {
    for (const mt_rule *const *rule = rules; *rule; rule++)
        if ((*rule)->on_last_oom)
            (*rule)->on_last_oom(gpu, MT_LAST(gpu->ooms));
}

/* The other rules need shapes, modules, holders or a knowledge of whether gradients were on. */
static bool suits_snapshot(const mt_peak_window *window, const mt_gpu *gpu, const mt_rule *rule) {
    if (rule == &mt_idle_cache_rule) /* An unseen peak may have needed that cache. */
        return mt_has_whole_history(gpu);
    if (rule == &mt_stream_cache_rule || rule == &mt_pool_cache_rule)
        return true;
    if (rule == &mt_no_recompute_rule)
        return window->has_backward;
    return !mt_lacks_passes(window->query) &&
           (rule == &mt_growth_rule || rule == &mt_optimizer_temporaries_rule);
}

void mt_apply_rules(const mt_peak_window *window, mt_gpu *gpu) {
    for (const mt_rule *const *rule = rules; *rule && window->peak > 0; rule++)
        if ((*rule)->on_gpu && (!gpu->snapshot || suits_snapshot(window, gpu, *rule)))
            (*rule)->on_gpu(window, gpu);
    MT_EACH(finding, gpu->findings)
        if (!finding->holder.site.at.file)
            finding->holder.site = finding->site;
    rank_waste(window, gpu);
    drop_summary_finding(gpu);
    MT_SORT(gpu->findings, by_importance);
    find_cause_of_oom(window, gpu);
    excuse_recovered_oom(gpu);
    if ((window->died_of_oom || has_finding(gpu, &mt_shortfall_rule)) && window->peak > 0 &&
        window->has_calls && !gpu->snapshot)
        judge_smaller_batch(window, gpu);
    if (has_finding(gpu, &mt_shortfall_rule))
        add_plans(window, gpu);
}

mt_error mt_apply_host_rules(mt_host_search *search) {
    mt_error error = NULL;
    for (const mt_rule *const *rule = rules; *rule && !error; rule++)
        if ((*rule)->on_host)
            error = (*rule)->on_host(search);
    return error;
}

static void add_all(mt_findings *all, const mt_findings *more, const mt_gpu *gpu) {
    MT_EACH(finding, *more) {
        *MT_APPEND(*all) = *finding;
        MT_LAST(*all)->gpu = gpu;
    }
}

/* The ranks of a job mostly have the same findings. Returns how many are distinct. */
static size_t put_repeats_last(mt_findings *all) {
    mt_findings repeats = {0};
    mt_keys seen = {0};
    MT_EACH(finding, *all) {
        const struct {
            const void *kind, *advice;
            mt_frame at;
        } key = {finding->kind, finding->gpu ? NULL : mt_intern(finding->advice[0].kind),
                 finding->kind->is_of_last_oom ? (mt_frame){0} : finding->site.at};
        *(mt_is_new_key(&seen, &key, sizeof key) ? &all->items[seen.count - 1] : MT_APPEND(repeats)) =
            *finding;
    }
    size_t distinct = all->count = seen.count;
    MT_EXTEND(*all, repeats);
    mt_keys_free(&seen);
    free(repeats.items);
    return distinct;
}

/* A kill counts only if RAM was short, since a crash looks the same. */
static bool is_host_the_trouble(const mt_report *report) {
    bool was_short = report->host && report->host->peak.room < report->host->peak.limit / 4, is_grave = false;
    MT_EACH(finding, report->host_findings)
        is_grave |= finding->kind->urgency == MT_RISING || (finding->kind->urgency == MT_FATAL && was_short);
    return is_grave && !report->out_of_memory && !mt_is_cpu(report->lead);
}

void mt_rank_findings(mt_report *report) {
    mt_findings *all = &report->findings;
    const mt_gpu *first = report->out_of_memory ? report->out_of_memory : report->lead;
    add_all(all, &first->findings, first);
    MT_EACH(gpu, report->gpus)
        if (gpu != first)
            add_all(all, &gpu->findings, gpu);
    add_all(all, &report->host_findings, NULL);
    for (const mt_rule *const *rule = rules; *rule; rule++)
        if ((*rule)->on_job && !first->snapshot)
            (*rule)->on_job(report);
    report->distinct_findings = put_repeats_last(all);
    mt_sort(all->items, report->distinct_findings, sizeof *all->items, by_importance);
    for (size_t i = 0; i < report->distinct_findings && !report->ranks_finding; i++)
        if (all->items[i].kind->shown == MT_WITH_RANKS_INSTEAD)
            report->ranks_finding = &all->items[i];
    report->is_host_the_trouble = is_host_the_trouble(report);
}

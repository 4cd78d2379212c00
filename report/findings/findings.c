#include "report/findings/findings.h"

#include "report/findings/rules.h"
#include "report/findings/rules/stray_context.h"

enum { FINDINGS_READ = 3 };

static mt_rule *const rules[] = {
    mt_find_growth,
    mt_find_unused_graph,
    mt_find_gc_delay,
    mt_find_duplicate_weights,
    mt_find_optimizer_temporaries,
    mt_find_large_tensor,
    mt_find_no_recompute,
    mt_find_replication,
    mt_find_fixed_cost,
};

static int by_importance(const void *a, const void *b) {
    const mt_finding *first = a, *second = b;
    int order = mt_compare(mt_urgency_of(first), mt_urgency_of(second));
    return order ? order : mt_compare((uint64_t)second->bytes, (uint64_t)first->bytes);
}

static bool is_advised(const mt_gpu *gpu, const char *kind) {
    for (const mt_finding *finding = gpu->findings.items; finding < gpu->findings.items + gpu->findings.count;
         finding++)
        for (size_t i = 0; i < finding->advice_count; i++)
            if (strcmp(finding->advice[i].kind, kind) == 0)
                return true;
    return false;
}

/* It is the sum of several narrower findings, and must not push those out of sight. Its advice stays. */
static void fold_fixed_cost(mt_gpu *gpu) {
    size_t parts = 0;
    for (size_t i = 0; i < gpu->findings.count; i++) {
        const mt_finding *finding = &gpu->findings.items[i];
        parts += mt_is_kind(finding, "duplicate_weights") || mt_is_kind(finding, "optimizer_temporaries") ||
                 mt_is_kind(finding, "replicated");
    }
    if (parts < 2 || gpu->findings.count <= FINDINGS_READ ||
        !mt_is_kind(&gpu->findings.items[gpu->findings.count - 1], "fixed_cost"))
        return;
    const mt_finding whole = gpu->findings.items[--gpu->findings.count];
    MT_SORT(gpu->findings, by_importance);
    for (size_t i = 0; i < whole.advice_count; i++)
        if (!is_advised(gpu, whole.advice[i].kind))
            mt_add_advice(gpu->findings.items, whole.advice[i]);
}

void mt_apply_rules(const mt_peak_window *window, mt_gpu *gpu) {
    for (size_t i = 0; i < sizeof rules / sizeof *rules && window->peak > 0; i++)
        rules[i](window, gpu);
    fold_fixed_cost(gpu);
    MT_SORT(gpu->findings, by_importance);
    /* It is the first thing that people try. */
    if (window->died_of_oom && window->peak > 0 && window->has_calls && !is_advised(gpu, "smaller_batch"))
        mt_offer(window, gpu->findings.items, mt_advise_smaller_batch(window, gpu));
}

static void add_all(mt_findings *all, const mt_findings *more, const mt_gpu *gpu) {
    for (size_t i = 0; i < more->count; i++) {
        mt_finding *finding = MT_APPEND(*all);
        *finding = more->items[i];
        finding->gpu = gpu;
    }
}

/* The ranks of a job mostly have the same findings. Returns how many differ. */
static size_t put_repeats_last(mt_findings *all) {
    mt_findings repeats = {0};
    mt_keys seen = {0};
    for (size_t i = 0; i < all->count; i++) {
        const mt_finding *finding = &all->items[i];
        const struct {
            const char *kind, *advice;
            mt_frame at;
        } key = {mt_intern(finding->kind), finding->gpu ? NULL : mt_intern(finding->advice[0].kind),
                 mt_is_kind(finding, "oom") ? (mt_frame){0} : finding->site.at};
        size_t known = seen.count;
        *(mt_key_number(&seen, &key, sizeof key) == known ? &all->items[known] : MT_APPEND(repeats)) =
            *finding;
    }
    size_t distinct = seen.count;
    for (size_t i = 0; i < repeats.count; i++)
        all->items[distinct + i] = repeats.items[i];
    mt_keys_free(&seen);
    free(repeats.items);
    return distinct;
}

void mt_rank_findings(mt_report *report) {
    mt_findings *all = &report->findings;
    const mt_gpu *first = report->out_of_memory ? report->out_of_memory : report->lead;
    add_all(all, &first->findings, first);
    for (const mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++)
        if (gpu != first)
            add_all(all, &gpu->findings, gpu);
    add_all(all, &report->host_findings, NULL);
    mt_find_stray_contexts(report, all);
    if (report->imbalance.kind)
        *MT_APPEND(*all) = report->imbalance;
    report->distinct_findings = put_repeats_last(all);
    mt_sort(all->items, report->distinct_findings, sizeof *all->items, by_importance);
}

#include "report/model/model.h"

#include "report/model/history.h"
#include "report/model/host.h"

int64_t mt_earliest_start(const mt_report *report) {
    int64_t earliest = INT64_MAX;
    MT_EACH(gpu, report->gpus)
        earliest = gpu->started < earliest ? gpu->started : earliest;
    return earliest;
}

const mt_finding *mt_finding_for(const mt_report *report, size_t index, const mt_gpu *gpu) {
    const mt_finding *finding = &report->findings.items[index];
    for (size_t i = report->distinct_findings;
         i < report->findings.count && finding->gpu && finding->gpu != gpu; i++)
        if (report->findings.items[i].gpu == gpu && report->findings.items[i].kind == finding->kind)
            finding = &report->findings.items[i];
    return finding;
}

const mt_gpu *mt_fullest_gpu(const mt_report *report) {
    const mt_gpu *fullest = report->lead;
    MT_EACH(gpu, report->gpus)
        fullest = gpu->has_fullest && gpu->max_reserved > fullest->max_reserved ? gpu : fullest;
    return fullest->has_fullest && !mt_died_of_oom(fullest) ? fullest : NULL;
}

const char *mt_step_ranges_words(const mt_step_ranges *ranges) {
    const char *words = "";
    for (size_t i = 0; i < ranges->count; i++) {
        const mt_step_range *range = &ranges->items[i];
        const char *separator = i + 1 < ranges->count ? ", " : " and ";
        words = mt_format("%s%s%" PRIu64, words, i > 0 ? separator : "", range->first);
        if (range->last > range->first)
            words = mt_format("%s to %" PRIu64, words, range->last);
    }
    return words;
}

const char *mt_device_name(const mt_gpu *gpu) {
    return mt_is_cpu(gpu) ? "the CPU" : mt_format("GPU %u", gpu->device);
}

static void free_gpu(mt_gpu *gpu) {
    free(gpu->kept_steps.items);
    MT_EACH(oom, gpu->ooms)
        mt_stacks_free(&oom->stacks);
    free(gpu->ooms.items);
    free(gpu->findings.items);
    free(gpu->failed_calls.items);
    free(gpu->unseen.items);
    free(gpu->guesses.items);
    free(gpu->plans.items);
    mt_job_status_free(&gpu->status);
    free(gpu->ranges.items);
    free(gpu->summary.items);
    free(gpu->holders.items);
    mt_holder_searches_free(&gpu->searches);
    mt_moment_free(&gpu->at_last_oom);
    mt_moment_free(&gpu->fullest);
    mt_moment_free(&gpu->moment);
    mt_history_free(gpu->history);
}

void mt_gpus_free(mt_gpus *gpus) {
    MT_EACH(gpu, *gpus)
        free_gpu(gpu);
    free(gpus->items);
    *gpus = (mt_gpus){0};
}

void mt_report_free(mt_report *report) {
    mt_gpus_free(&report->gpus);
    mt_gpus_free(&report->idle_gpus);
    mt_host_free(report->host);
    free(report->host_findings.items);
    free(report->findings.items);
    free((void *)report->deaths.items);
    free((void *)report->doubts.items);
}

void mt_diff_free(mt_diff *diff) {
    free(diff->differences.items);
    free(diff->sites.items);
    free(diff->modules.items);
    free(diff->module_groups.items);
    free(diff->explanation.items);
}

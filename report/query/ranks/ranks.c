#include "report/query/ranks/ranks.h"

static int by_rank_then_device(const void *a, const void *b) {
    const mt_gpu *first = a, *second = b;
    return first->rank != second->rank ? mt_compare((uint64_t)first->rank, (uint64_t)second->rank)
                                       : mt_compare(first->device, second->device);
}

/* One that ended the job matters more than one that was caught. */
typedef enum { NO_OOM, CAUGHT, DIED } severity;

static severity severity_of(const mt_gpu *gpu) {
    return !gpu || gpu->ooms.count == 0 ? NO_OOM : mt_died_of_oom(gpu) ? DIED : CAUGHT;
}

static void choose_lead(mt_report *report) {
    MT_SORT(report->gpus, by_rank_then_device);
    MT_SORT(report->idle_gpus, by_rank_then_device);
    MT_EACH(gpu, report->idle_gpus)
        report->is_virtual |= gpu->is_virtual;
    const mt_gpu *previous = NULL; /* of those that allocate: a helper process may only open a context */
    MT_EACH(gpu, report->gpus) {
        report->is_virtual |= gpu->is_virtual;
        report->ranks += gpu == report->gpus.items || gpu[-1].rank != gpu->rank;
        if (gpu->allocations > 0) {
            report->has_repeated_rank |= previous && by_rank_then_device(previous, gpu) == 0;
            previous = gpu;
        }
        if (severity_of(gpu) > severity_of(report->out_of_memory))
            report->out_of_memory = gpu;
        if (gpu->has_moment && (!report->lead || gpu->max_allocated > report->lead->max_allocated))
            report->lead = gpu;
    }
}

static int by_peak(const void *a, const void *b) {
    return mt_compare((uint64_t)(*(const mt_gpu *const *)a)->max_allocated,
                      (uint64_t)(*(const mt_gpu *const *)b)->max_allocated);
}

bool mt_is_stray(const mt_report *report, const mt_gpu *gpu) {
    const mt_gpu *other = gpu, *end = report->gpus.items + report->gpus.count;
    while (other > report->gpus.items && other[-1].rank == gpu->rank)
        other--;
    for (; other < end && other->rank == gpu->rank; other++)
        if (other->max_allocated / 100 > gpu->max_allocated)
            return true;
    return false;
}

static void find_spread(mt_report *report) {
    MT_LIST(const mt_gpu *) working = {0};
    MT_EACH(gpu, report->gpus)
        if (gpu->has_moment && gpu->max_allocated > 0 && !mt_is_stray(report, gpu))
            *MT_APPEND(working) = gpu;
    MT_SORT(working, by_peak);
    report->ranks_compared = working.count;
    if (working.count > 1) {
        report->emptiest = working.items[0];
        report->median = working.items[(working.count - 1) / 2];
    }
    free(working.items);
}

void mt_compare_ranks(mt_report *report) {
    choose_lead(report);
    find_spread(report);
}

#include "report/query/ranks/ranks.h"

#include <inttypes.h>

/* Below either, ranks count as even: the allocator's rounding alone sets them a little apart. */
#define NOTABLE_SHARE 0.1
enum { NOTABLE_BYTES = 32 << 20, ROLES_NAMED = 2 };

static int by_rank_then_device(const void *a, const void *b) {
    const mt_gpu *first = a, *second = b;
    return first->rank != second->rank ? mt_compare((uint64_t)first->rank, (uint64_t)second->rank)
                                       : mt_compare(first->device, second->device);
}

/* One that ended the job matters more than one that was caught. */
typedef enum { NO_OOM, CAUGHT, DIED } severity;

static severity severity_of(const mt_gpu *gpu) {
    return !gpu || gpu->ooms.count == 0                  ? NO_OOM
           : gpu->ooms.items[gpu->ooms.count - 1].caught ? CAUGHT
                                                         : DIED;
}

static void choose_lead(mt_report *report) {
    MT_SORT(report->gpus, by_rank_then_device);
    MT_SORT(report->idle_gpus, by_rank_then_device);
    for (size_t i = 0; i < report->idle_gpus.count; i++)
        report->is_virtual |= report->idle_gpus.items[i].is_virtual;
    const mt_gpu *previous = NULL; /* of those that allocate: a helper process may only open a context */
    for (size_t i = 0; i < report->gpus.count; i++) {
        const mt_gpu *gpu = &report->gpus.items[i];
        report->is_virtual |= gpu->is_virtual;
        report->ranks += i == 0 || gpu[-1].rank != gpu->rank;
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

/* A context on another rank's GPU, with a stray tensor or two, is no share of the work. */
static bool is_stray(const mt_report *report, const mt_gpu *gpu) {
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
    for (const mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++)
        if (gpu->has_moment && gpu->max_allocated > 0 && !is_stray(report, gpu))
            *MT_APPEND(working) = gpu;
    MT_SORT(working, by_peak);
    report->ranks_compared = working.count;
    if (working.count > 1) {
        report->fullest = report->lead;
        report->emptiest = working.items[0];
        report->median = working.items[(working.count - 1) / 2];
    }
    free(working.items);
}

static const char *name_beside(const mt_gpu *gpu, const mt_gpu *other) {
    return gpu->rank == other->rank ? mt_format("GPU %u", gpu->device)
                                    : mt_format("rank %" PRId64, gpu->rank);
}

static bool is_notably_above(const mt_gpu *fuller, const mt_gpu *other) {
    int64_t gap = fuller->max_allocated - other->max_allocated;
    return gap >= NOTABLE_BYTES && (double)gap >= NOTABLE_SHARE * (double)other->max_allocated;
}

static const char *roles_that_differ(const mt_moment *fuller, const mt_moment *other, int64_t gap) {
    int64_t excess[MT_ROLES];
    for (mt_role role = 0; role < MT_ROLES; role++)
        excess[role] =
            fuller->roles[role] > other->roles[role] ? fuller->roles[role] - other->roles[role] : 0;
    mt_role order[MT_ROLES];
    mt_rank_roles(excess, order);
    const char *words = "";
    for (size_t i = 0; i < ROLES_NAMED && (i == 0 || excess[order[i]] > gap / 5); i++)
        words = mt_format("%s%s%s more %s", words, i ? " and " : "", mt_size_words(excess[order[i]]),
                          order[i] == MT_OTHER ? "unlabelled memory" : mt_role_words(order[i]));
    return words;
}

static mt_site site_that_differs(const mt_moment *fuller, const mt_moment *other) {
    mt_keys index = {0};
    for (size_t i = 0; i < other->sites.count; i++)
        mt_key_number(&index, &other->sites.items[i].site, sizeof(mt_site));
    mt_site_row most = {0};
    for (const mt_site_row *row = fuller->sites.items; row < fuller->sites.items + fuller->sites.count;
         row++) {
        size_t match = mt_find_key(&index, &row->site, sizeof(mt_site));
        int64_t excess = row->bytes - (match == SIZE_MAX ? 0 : other->sites.items[match].bytes);
        if (excess > most.bytes)
            most = (mt_site_row){excess, .site = row->site};
    }
    mt_keys_free(&index);
    return most.site;
}

/* Against the median, which shows one rank that is too full; failing that, against the emptiest. */
static void find_imbalance(mt_report *report) {
    const mt_gpu *fullest = report->fullest;
    if (!report->median || report->has_repeated_rank)
        return;
    const mt_gpu *other = is_notably_above(fullest, report->median) ? report->median : report->emptiest;
    if (!is_notably_above(fullest, other) || severity_of(other) == DIED) /* Then its peak was cut short. */
        return;
    int64_t gap = fullest->max_allocated - other->max_allocated;
    const char *standing = report->ranks_compared == 2 ? ""
                           : other == report->median   ? ", the median"
                                                       : ", the lowest";
    const char *text = mt_format("Imbalance: %s peaks %s (%.0f%%) above %s%s", name_beside(fullest, other),
                                 mt_size_words(gap), 100 * (double)gap / (double)other->max_allocated,
                                 name_beside(other, fullest), standing);
    report->imbalance = (mt_finding){"imbalance", .rank = fullest->rank, .bytes = gap};
    /* At any other moment, the roles would not explain the peaks. */
    if (fullest->moment.allocated == fullest->max_allocated &&
        other->moment.allocated == other->max_allocated) {
        mt_site site = report->imbalance.site = site_that_differs(&fullest->moment, &other->moment);
        if (fullest->uses_torch)
            text = mt_format("%s, with %s", text, roles_that_differ(&fullest->moment, &other->moment, gap));
        if (site.at.file)
            text = mt_format("%s. The line that differs most is %s", text, mt_location_words(&site.at));
    }
    report->imbalance.text = mt_format("%s.", text);
}

void mt_compare_ranks(mt_report *report) {
    choose_lead(report);
    find_spread(report);
    find_imbalance(report);
}

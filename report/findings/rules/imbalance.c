/* One rank peaks well above the others. */
#include "report/findings/rules.h"

/* Below either, ranks count as even: the allocator's rounding alone sets them a little apart. */
#define NOTABLE_SHARE 0.1
enum { NOTABLE_BYTES = 32 << 20, ROLES_NAMED = 2 };

static const char *name_beside(const mt_gpu *gpu, const mt_gpu *other) {
    return gpu->rank == other->rank ? mt_format("GPU %u", gpu->device)
                                    : mt_format("rank %" PRId64, gpu->rank);
}

static bool is_notably_above(const mt_gpu *fuller, const mt_gpu *other) {
    int64_t difference = fuller->max_allocated - other->max_allocated;
    return difference >= NOTABLE_BYTES && (double)difference >= NOTABLE_SHARE * (double)other->max_allocated;
}

static const char *roles_that_differ(const mt_moment *fuller, const mt_moment *other, int64_t difference) {
    int64_t excess[MT_ROLES];
    for (mt_role role = 0; role < MT_ROLES; role++)
        excess[role] = mt_higher(fuller->roles[role] - other->roles[role], 0);
    mt_role order[MT_ROLES];
    mt_rank_roles(excess, order);
    const char *words = "";
    for (size_t i = 0; i < ROLES_NAMED && (i == 0 || excess[order[i]] > difference / 5); i++)
        words = mt_format("%s%s%s more %s", words, i ? " and " : "", mt_size_words(excess[order[i]]),
                          order[i] == MT_OTHER ? "unlabelled memory" : mt_role_words(order[i]));
    return words;
}

static mt_site site_that_differs(const mt_moment *fuller, const mt_moment *other) {
    mt_keys keys = {0};
    MT_EACH(row, other->sites)
        mt_key_number(&keys, &row->site, sizeof(mt_site));
    mt_site_row most = {0};
    MT_EACH(row, fuller->sites) {
        size_t match = mt_find_key(&keys, &row->site, sizeof(mt_site));
        int64_t excess = row->bytes - (match == SIZE_MAX ? 0 : other->sites.items[match].bytes);
        if (excess > most.bytes)
            most = (mt_site_row){excess, .site = row->site};
    }
    mt_keys_free(&keys);
    return most.site;
}

/* Compares the fullest rank with the median, or if those are even, with the emptiest. */
static void find_imbalance(mt_report *report) {
    const mt_gpu *fullest = report->lead;
    if (!report->median || report->has_repeated_rank)
        return;
    const mt_gpu *other = is_notably_above(fullest, report->median) ? report->median : report->emptiest;
    if (!is_notably_above(fullest, other) || mt_died_of_oom(other)) /* An OOM cut its peak short. */
        return;
    int64_t difference = fullest->max_allocated - other->max_allocated;
    const char *standing = report->ranks_compared == 2 ? ""
                           : other == report->median   ? ", the median"
                                                       : ", the lowest";
    const char *text = mt_format(
        "Imbalance: %s peaks %s (%.0f%%) above %s%s", name_beside(fullest, other), mt_size_words(difference),
        100 * (double)difference / (double)other->max_allocated, name_beside(other, fullest), standing);
    mt_finding *finding = MT_APPEND(report->findings);
    *finding = (mt_finding){&mt_imbalance_rule.kind, .rank = fullest->rank, .bytes = difference};
    /* At any other moment, the roles would not explain the peaks. */
    if (fullest->moment.allocated == fullest->max_allocated &&
        other->moment.allocated == other->max_allocated) {
        mt_site site = finding->site = site_that_differs(&fullest->moment, &other->moment);
        if (fullest->has_allocator)
            text = mt_format("%s, with %s", text,
                             roles_that_differ(&fullest->moment, &other->moment, difference));
        if (site.at.file)
            text = mt_format("%s. The line that differs most is %s", text, mt_location_words(&site.at));
    }
    finding->text = mt_format("%s.", text);
}

const mt_rule mt_imbalance_rule = {{"imbalance", MT_STEADY, .shown = MT_WITH_RANKS_INSTEAD},
                                   .on_job = find_imbalance};

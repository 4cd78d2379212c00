/* The part of the model that covers the RAM of one host: the job's whole process tree, each page once. */
#pragma once

#include "report/model/model.h"

extern const char *const mt_host_kind_names[MT_HOST_KINDS];

/* The host's figures at one time, which is in microseconds since the epoch. */
typedef struct {
    uint64_t time;
    int64_t total; /* what cannot be dropped: the sum of the next three */
    int64_t anonymous, shared, pinned;
    int64_t swap;
    int64_t page_cache, shared_cache; /* the parts of buff/cache that can and cannot be dropped */
    int64_t limit, room;              /* the most that the job may take, and how much of that is free */
} mt_host_figures;

/* The tensors of all processes. Lists are largest first. */
typedef struct {
    int64_t bytes;
    int64_t queued; /* the part that workers have made and no rank has yet received */
    int64_t kinds[MT_HOST_KINDS], roles[MT_ROLES];
    mt_site_rows sites;
    mt_tensor_rows tensors;
} mt_host_tensors;

typedef struct {
    int64_t max_private; /* anonymous pages that it shares with no other process of the job */
    int64_t pid, rank;
    const char *name;
    int64_t unexplained_growth; /* bytes a step */
} mt_host_process;

struct mt_host {
    const char *hostname;
    int64_t threshold;   /* smaller tensors were not recorded */
    bool is_lower_bound; /* the job was killed, so the true peak may be higher */
    mt_host_figures peak;
    uint64_t step;
    mt_phase phase;
    mt_host_tensors tensors; /* at the peak */
    int64_t startup, steady; /* the highest totals before step 3 and from it on; the second may be unknown */
    uint64_t steady_from;    /* the time at which step 3 began, or 0 */
    MT_LIST(mt_host_figures) course;    /* over time: thinned, but with the peak */
    MT_LIST(mt_host_process) processes; /* largest first */
    MT_LIST(const char *) notes;
};

/* The highest of `count` samples of the course, from index `first` on. */
const mt_host_figures *mt_highest_sample(const mt_host *host, size_t first, size_t count);

void mt_host_tensors_free(mt_host_tensors *tensors);

/* NULL is allowed. */
void mt_host_free(mt_host *host);

/* The part of the model that covers the RAM of one host: the job's whole process tree, each page once. */
#pragma once

#include "report/model/model.h"

extern const char *const mt_host_kind_names[MT_HOST_KINDS];

/* At one time, in microseconds since the epoch. */
typedef struct {
    uint64_t time;
    int64_t total; /* what cannot be dropped: the sum of the next three */
    int64_t anonymous, shared, pinned;
    int64_t swap;
    int64_t page_cache, shared_cache; /* the parts of buff/cache that can and cannot be dropped */
    int64_t limit, room;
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
    int64_t unexplained_growth; /* for each step */
} mt_host_process;

struct mt_host {
    const char *hostname;
    int64_t threshold;   /* below which a tensor was left out */
    bool is_lower_bound; /* it ends in a kill */
    mt_host_figures peak;
    uint64_t step;
    mt_phase phase;
    mt_host_tensors tensors; /* at the peak */
    int64_t startup, steady; /* the highest totals before step 3 and from it on; the second may be unknown */
    uint64_t steady_from;    /* a time, or 0 */
    MT_LIST(mt_host_figures) course;    /* thinned, but with the peak */
    MT_LIST(mt_host_process) processes; /* largest first */
    MT_LIST(const char *) notes;
};

void mt_host_tensors_free(mt_host_tensors *tensors);

/* NULL is allowed. */
void mt_host_free(mt_host *host);

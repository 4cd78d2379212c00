/* Whether a job fits a card, and by how much. */
#pragma once

#include "report/model/model.h"

typedef struct {
    const char *name;
    int64_t capacity, context;
    int64_t least_context, most_context; /* the range of that estimate */
    bool shares_host_memory;
} mt_card;

/* A part of the need that no allocator counted. */
typedef struct {
    const char *name, *remark;
    int64_t bytes, least, most;
} mt_estimate;

typedef struct {
    uint64_t steps;
    bool evaluation, save, finished;
    const char *sentence; /* all that ran, in words */
    mt_sentences untried;
} mt_coverage_of_job;

typedef struct {
    int64_t value, needs;
    bool fits, is_lower_bound;
} mt_varied_run;

/* The search of `fit --vary`. */
typedef struct {
    const char *name;
    int64_t low, high, largest; /* the last is MT_UNKNOWN if none fits */
    MT_LIST(mt_varied_run) runs;
} mt_variation;

typedef struct {
    /* Set by the caller. */
    const mt_variation *variation; /* or NULL */
    mt_card card;
    const mt_report *report;  /* of the run that finished; NULL if nothing was recorded */
    const char *oom;          /* where it ran out, in words; or NULL */
    const char *failure;      /* why there is no verdict, or why the need may be too low; or NULL */
    const char *late_failure; /* the script failed only after it had shown enough; or NULL */
    bool was_stopped, was_rising;
    int64_t world_size, ranks_on_host; /* of the job that one rank stood for; the first is 0 if all ran */
    const mt_report *skewed;           /* of a mixture of experts whose routing is uneven; or NULL */
    int fits; /* true, false or MT_UNKNOWN. A yes is taken back if the evidence is short. */

    const mt_gpu *worst;      /* the GPU that needs most */
    int64_t needs, estimated; /* `estimated` is the part of the need that no allocator counted */
    int64_t least, most;      /* the range of the need */
    int64_t growth;           /* the part of the need that is extended to the job's end */
    int64_t fallback;         /* cuDNN's workspace at the peak, which PyTorch can do without */
    int64_t skewed_needs;     /* or MT_UNKNOWN */
    int64_t host_needs;       /* the RAM that the processes which ran would really take; or MT_UNKNOWN */
    bool is_close;            /* the range decides it */
    bool is_lower_bound;
    bool has_failed;   /* for another reason than memory, so there is nothing more to say */
    const char *trend; /* how the need was extended, or NULL */
    MT_LIST(mt_estimate) estimates;
    mt_coverage_of_job covered;
    mt_sentences roomy, tight; /* cards that hold the job with its cache, and only without it */
    MT_LIST(mt_advice) cures;  /* each would make it fit by itself */
    mt_plans plans;            /* least disruptive first */
    const char *obstacle;      /* why there are none, or NULL */
    bool has_tried_plans;
    mt_sentences warnings;
} mt_verdict;

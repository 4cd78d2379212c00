/* A report: all that analysis hands to the renderers.
 * Throughout the model, text is interned, and NULL text or MT_UNKNOWN means unknown. */
#pragma once

#include "base/frameworks/frameworks.h"
#include "base/keys.h"
#include "base/text.h"
#include "report/model/finding.h"
#include "report/model/progress.h"
#include "report/model/words.h"

typedef enum { MT_NO_STEPS, MT_STEPS_BY_OPTIMIZER, MT_STEPS_BY_BACKWARD, MT_STEPS_BY_MODULE } mt_step_source;
typedef enum {
    MT_ENDED_UNKNOWN,
    MT_ENDED_EXIT,
    MT_STILL_RUNNING,
    MT_ENDED_STOPPED, /* by its launcher, or after a peer failed */
    MT_ENDED_KILLED,
    MT_ENDED_OOM_KILLED,
} mt_ending;

typedef struct {
    int64_t request;
    uint64_t step;
    mt_phase phase;
    mt_site site;
    bool caught;
    bool ended_work;     /* no work followed, and it came in a module, in backward or before the first step */
    const char *library; /* the library that asked; NULL for a tensor */
    const char *range;
    mt_tensor_kind tensor;
    mt_cache_owner owner;    /* whose cache the request could use */
    const char *description; /* "1.00 x all parameters in fp32" */
    mt_stacks stacks;
} mt_oom;

/* Requests to CUDA that failed other than for want of room on the card. */
typedef struct {
    const char *call, *library;
    uint64_t error, request, count; /* `request` is that of the first call */
    mt_site site;
} mt_failed_call;

/* Something that the recording could not see. */
typedef struct {
    const char *cause, *text;
} mt_blind_spot;

/* A line that read a value which the virtual GPU did not compute. */
typedef struct {
    mt_site site;
    const char *answer; /* the first value that it was given, in words */
} mt_guess;

#define MT_EXPANDABLE_ALLOCATOR "expandable_segments"

/* How the job was set up, judged from what it did and not from what its settings say. */
typedef struct {
    bool is_known;
    const char *dtypes[MT_ROLES];   /* for each role, the dtype with most bytes */
    const char *optimizer, *update; /* "AdamW", "foreach" */
    mt_tensor_kind batch;           /* the largest input tensor */
    mt_framework_set frameworks;
    const char *framework_words; /* their names, in the order in which they ran; NULL if none did */
    unsigned sharded;            /* MT_SHARDS_WEIGHTS and the like */
    int64_t offloaded[MT_ROLES];
    bool offloads_activations, is_compiled;
    const char *allocator, *allocator_settings; /* the kind that was seen, and PYTORCH_CUDA_ALLOC_CONF */
} mt_configuration;

typedef struct {
    uint64_t first, last;
} mt_step_range;

typedef MT_LIST(mt_step_range) mt_step_ranges;

typedef struct mt_history mt_history;
typedef struct mt_host mt_host;
typedef struct mt_index mt_index;
typedef struct mt_query mt_query;

/* One process on one device, which in a job that uses no GPU is the CPU. */
struct mt_gpu {
    int64_t rank, world_size, pid, capacity;
    unsigned device;
    const char *hostname, *name, *uuid;
    const char *snapshot; /* if it is from one of PyTorch's: MT_HISTORY_WHOLE or the like */
    bool has_allocator;   /* of its own, so that it has tensors, with roles and phases, and a cache */
    bool is_pytorch;      /* that allocator is PyTorch's, for which the rules' cures are written */
    bool is_virtual, is_attached, was_detached;
    bool is_of_block;                 /* of the Python API, which is an attach too */
    bool began_mid_run, lacks_passes; /* of a snapshot's history; the second as in mt_lacks_passes */
    bool was_offered_gpu, follows_values, has_fullest;
    mt_ending ended;
    int64_t exit_status; /* or MT_UNKNOWN */
    bool is_abridged, lacks_details;
    mt_step_ranges kept_steps; /* if it is abridged */
    uint64_t lost_events, steps;
    mt_step_source step_source;
    int recomputed; /* true, false or MT_UNKNOWN */
    int64_t trainable_parameters, frozen_parameters;
    int64_t offloaded_parameters; /* the model's others, which are on the CPU or on disk */
    int64_t allocations, max_allocated, max_reserved;
    MT_LIST(mt_oom) ooms;
    mt_moment at_last_oom;
    int64_t max_process;      /* by NVML; 0 if it gave none */
    int64_t max_asleep;       /* of memory pools */
    const char *sleep_note;   /* says so, if any slept */
    int64_t managed;          /* that libraries had at the end of the last step */
    const char *managed_note; /* says so, if it is much */
    mt_moment fullest;        /* if the card was then far fuller than the tensors' peak suggests */
    mt_site first_site;
    mt_configuration ran;
    mt_findings findings; /* most important first */
    mt_plans plans;       /* if it has a shortfall; least disruptive first */
    const char *obstacle; /* why there are none, or NULL */
    MT_LIST(mt_failed_call) failed_calls;
    MT_LIST(mt_blind_spot) unseen;
    MT_LIST(mt_guess) guesses;
    mt_job_status status; /* this and the next only on the virtual GPU */
    mt_rise rise;
    mt_range_rows ranges;
    bool has_moment; /* another rank may have the moment that was asked for, and this one not */
    mt_moment moment;
    mt_holders holders;            /* at the moment; none if the job made no search */
    mt_holder_searches searches;   /* only if they were asked for */
    MT_LIST(const char *) summary; /* sentences about the moment */
    mt_index *index;               /* of its trace, for further queries */
    mt_query *query;               /* NULL if the index is parked */
    int64_t started;               /* Unix time, in seconds */
    mt_history *history;           /* only if it was asked for */
};

typedef MT_LIST(mt_gpu) mt_gpus;

/* How much of its job a run holds. */
typedef struct {
    int64_t world_size;             /* the largest that any process gave */
    int64_t missing, first_missing; /* of the ranks that were meant to record: how many, and the lowest */
    int64_t earlier_attempts;       /* torchrun's attempts before the last, whose traces are left out */
    const char *lost_preload;       /* cause and cure, if a program was started without memtrace */
    bool lacks_workers;             /* some workers' traces were removed, to keep within the size limit */
} mt_coverage;

typedef struct {
    const char *run;
    bool is_virtual;
    bool has_repeated_rank;      /* two processes claim one rank and device: perhaps two jobs */
    mt_gpus gpus;                /* by rank, then device */
    mt_gpus idle_gpus;           /* if `gpus` are CPUs: the GPUs that were opened but never used */
    const mt_gpu *lead;          /* the one with the highest peak, of those that have the moment */
    const mt_gpu *out_of_memory; /* the one whose OOM matters most, if any had one */
    bool has_stacks, has_segments, is_of_one_rank; /* copied from the request */
    int64_t ranks;
    mt_coverage coverage;

    /* How the job ended, if the host was asked for: a sentence for each process that died, earliest first,
     * and one for each process whose end is uncertain. */
    mt_sentences deaths, doubts;

    /* The GPUs that have the moment and any tensors. The two pointers are NULL if there is only one. */
    size_t ranks_compared;
    const mt_gpu *emptiest, *median; /* the fullest is the lead */
    const mt_finding *ranks_finding; /* the finding to show with the ranks, or NULL */

    mt_host *host;             /* the fullest; NULL if none was recorded, or asked for */
    mt_findings host_findings; /* of every host */
    bool is_host_the_trouble;  /* so the host is shown before the GPU */

    /* The distinct findings, most important first, and then other ranks' repeats of those. */
    mt_findings findings;
    size_t distinct_findings;

    MT_LIST(struct mt_reading) readings; /* they own the indexes and queries */
} mt_report;

/* A setting in which two runs differ, in words. */
typedef struct {
    const char *name, *a, *b;
} mt_difference;

typedef struct {
    const mt_report *a, *b;
    MT_LIST(mt_difference) differences;
    int64_t change;
    bool has_reserved, has_host;          /* in both runs */
    int64_t reserved_change, host_change; /* of their peaks */
    bool differs_in_cache, differs_on_host;
    int64_t roles[MT_ROLES];
    mt_site_rows sites;
    mt_module_rows modules, module_groups;
    bool identical;
    MT_LIST(const char *) explanation;
} mt_diff;

static inline bool mt_is_cpu(const mt_gpu *gpu) {
    return gpu->device == MT_HOST_DEVICE;
}

static inline bool mt_knows_phases(const mt_gpu *gpu) {
    return gpu->has_allocator && !gpu->lacks_passes;
}

static inline bool mt_lacks_history(const mt_gpu *gpu) {
    return gpu->snapshot && strcmp(gpu->snapshot, MT_HISTORY_NONE) == 0;
}

static inline bool mt_has_whole_history(const mt_gpu *gpu) {
    return !gpu->snapshot || strcmp(gpu->snapshot, MT_HISTORY_WHOLE) == 0;
}

static inline bool mt_died_of_oom(const mt_gpu *gpu) {
    return gpu->ooms.count > 0 && !MT_LAST(gpu->ooms)->caught;
}

static inline mt_gpu *mt_lead_of(mt_report *report) {
    return &report->gpus.items[report->lead - report->gpus.items];
}

/* When the first of the report's processes started, as a Unix time. */
int64_t mt_earliest_start(const mt_report *report);

/* The finding at `index` of the distinct ones, or this GPU's own repeat of it if it has one. */
const mt_finding *mt_finding_for(const mt_report *report, size_t index, const mt_gpu *gpu);

/* "0 to 5, 712 and 900 to 1000" */
const char *mt_step_ranges_words(const mt_step_ranges *ranges);

/* The GPU whose fullest moment a report should lead with, or NULL. */
const mt_gpu *mt_fullest_gpu(const mt_report *report);

/* "GPU 1", "the CPU" */
const char *mt_device_name(const mt_gpu *gpu);

void mt_gpus_free(mt_gpus *gpus);
void mt_report_free(mt_report *report);
void mt_diff_free(mt_diff *diff);

/* What analysis hands to the renderers. All text is interned; NULL text, and MT_UNKNOWN, mean unknown. */
#pragma once

#include "base/keys.h"
#include "base/text.h"
#include "trace/records.h"

enum { MT_UNKNOWN = -1 };

/* Where two fit, the earlier wins. */
typedef enum {
    MT_MASTER_WEIGHTS,
    MT_OPTIMIZER_STATE,
    MT_GRADIENTS,
    MT_WEIGHTS_TRAINABLE,
    MT_WEIGHTS_FROZEN,
    MT_BUFFERS,
    MT_COMMUNICATION,
    MT_WORKSPACE,
    MT_INPUTS,
    MT_ACTIVATIONS,
    MT_TEMPORARIES,
    MT_OTHER,
    MT_ROLES,
} mt_role;

typedef enum {
    MT_PHASE_SETUP,
    MT_PHASE_DATA,
    MT_PHASE_FORWARD,
    MT_PHASE_BACKWARD,
    MT_PHASE_RECOMPUTE,
    MT_PHASE_OPTIMIZER,
    MT_PHASE_EVAL,
    MT_PHASE_OTHER,
    MT_PHASES,
} mt_phase;

typedef enum { MT_NO_STEPS, MT_STEPS_BY_OPTIMIZER, MT_STEPS_BY_BACKWARD, MT_STEPS_BY_MODULE } mt_step_source;
typedef enum {
    MT_ENDED_UNKNOWN,
    MT_ENDED_EXIT,
    MT_STILL_RUNNING,
    MT_ENDED_STOPPED, /* by its launcher, or after a peer failed */
    MT_ENDED_KILLED,
    MT_ENDED_OOM_KILLED,
} mt_ending;

extern const char *const mt_role_names[MT_ROLES];
extern const char *const mt_phase_names[MT_PHASES];
extern const char *const mt_memory_kind_names[MT_MEMORY_KINDS];

/* Without debug information, a native frame's file is its library and its line is 0. */
typedef struct {
    const char *file, *function;
    uint64_t line;
} mt_frame;

/* The function of a frame with no file, which stands for the unknown stacks of older memory. */
#define MT_BEFORE_ATTACH "(before the attach)"

/* Innermost first. */
typedef MT_LIST(mt_frame) mt_frames;

typedef struct {
    mt_frame at;   /* the innermost frame outside torch and the standard library, else the native caller */
    mt_frame user; /* the innermost outside all installed packages; no file if there is none */
} mt_site;

/* Only if they were asked for. */
typedef struct {
    mt_frames python, native;
} mt_stacks;

/* Every row begins with its bytes, which are signed in a diff. */
typedef struct {
    int64_t bytes;
    mt_site site;
    int64_t roles[MT_ROLES];
    const char *node;    /* the autograd node that made most, if a backward pass did */
    const char *library; /* that asked CUDA for most; none for PyTorch's tensors */
    mt_stacks stacks;    /* of the call that made most */
} mt_site_row;

/* CUDA allocations that are neither tensors nor the allocator's segments. */
typedef struct {
    int64_t bytes;
    const char *library;
    mt_memory_kind kind;
    uint64_t count;
    mt_site site;
    uint64_t step; /* this and the rest are of the oldest */
    mt_phase phase;
    const char *range;
    mt_stacks stacks;
} mt_library_row;

/* In a moment, the bytes are the live ones that a range made. Over a run, they are its peak. */
typedef struct {
    int64_t bytes;
    const char *name;
    uint64_t count; /* over a run, how often it began */
} mt_range_row;

typedef struct {
    uint64_t offset, size;
    uint64_t born;
    mt_role role;
    mt_site site;
    uint32_t stack; /* only for an export */
} mt_placed_block;

/* A stretch of addresses that the caching allocator holds. */
typedef struct {
    int64_t largest_hole;
    uint64_t address, size, used;
    bool is_expandable, is_for_graph;
    MT_LIST(mt_placed_block) blocks; /* by offset */
    size_t beside_hole; /* the smaller block beside the largest hole; SIZE_MAX if there is none */
} mt_segment;

typedef MT_LIST(mt_segment) mt_segments;
typedef MT_LIST(mt_range_row) mt_range_rows;

typedef struct {
    int64_t bytes;
    const char *name;
    uint64_t count; /* in a group, how many modules it stands for */
    const char *class_name;
} mt_module_row;

typedef struct {
    mt_role role;
    int dimensions; /* or MT_UNKNOWN */
    const char *dtype;
    uint64_t size[MT_MAX_DIMENSIONS];
} mt_tensor_kind;

typedef struct {
    int64_t bytes;
    mt_tensor_kind kind;
    uint64_t count;
} mt_tensor_row;

typedef struct {
    int64_t bytes;
    mt_role role;
    const char *dtype;
} mt_dtype_row;

typedef MT_LIST(mt_site_row) mt_site_rows;
typedef MT_LIST(mt_tensor_row) mt_tensor_rows;
typedef MT_LIST(mt_module_row) mt_module_rows;

/* The tensors that were live on one device at one time. Lists are largest first. */
typedef struct {
    const char *name;  /* as typed after --at */
    uint64_t position; /* in the trace */
    uint64_t step, microseconds;
    mt_phase phase;
    int64_t allocated, cache, libraries;
    int64_t older;    /* the part of allocated that is older than an attach */
    bool has_process; /* NVML gave this process's figure, without which the next three are unknown */
    int64_t context, unexplained, process; /* the last is the sum of all five */
    int64_t card_free, other_processes;    /* either may be MT_UNKNOWN */
    int64_t off_card[MT_MEMORY_KINDS];     /* what nvidia-smi leaves out */
    int64_t largest_hole;                  /* or MT_UNKNOWN */
    mt_segments segments;                  /* largest hole first; only if they were asked for */
    MT_LIST(mt_library_row) library_rows;
    MT_LIST(const char *) open_ranges; /* outermost first */
    mt_range_rows ranges;
    int64_t roles[MT_ROLES];
    mt_site_rows sites;
    mt_module_rows modules;
    mt_module_rows module_groups; /* numbered siblings together, as layers.*.mlp */
    mt_tensor_rows tensors;
    MT_LIST(mt_dtype_row) dtypes;
    uint64_t allocations, size_digest; /* of all allocations up to here, in order */
} mt_moment;

typedef struct {
    int64_t request;
    uint64_t step;
    mt_phase phase;
    mt_site site;
    bool caught;
    bool ended_work;     /* it stopped a module or a backward pass, or came before the first step, and none
                            followed */
    const char *library; /* that asked; none for a tensor */
    const char *range;
    mt_tensor_kind tensor;
    const char *description; /* "1.00 x all parameters in fp32" */
    mt_stacks stacks;
} mt_oom;

/* Requests to CUDA that failed other than for want of room on the card. */
typedef struct {
    const char *call, *library;
    uint64_t error, request, count; /* the request is the first's */
    mt_site site;
} mt_failed_call;

/* Something that the recording could not see. */
typedef struct {
    const char *cause, *text;
} mt_blind_spot;

/* A line that read a value which the virtual GPU did not compute. */
typedef struct {
    mt_site site;
    const char *answer; /* the first that it was given, in words */
} mt_guess;

typedef struct mt_gpu mt_gpu;

typedef struct {
    const char *kind, *text;
    int64_t saves, peak; /* off the peak, and what that leaves; either may be MT_UNKNOWN */
    bool is_futile;      /* it names what will not help */
} mt_advice;

enum { MT_MOST_ADVICE = 8 };

typedef struct {
    const char *kind, *text;
    int64_t rank, bytes;
    mt_site site;
    mt_advice advice[MT_MOST_ADVICE]; /* by what it saves, and what will not help last */
    size_t advice_count;
    bool is_minor;     /* so it is ranked by its bytes alone, whatever its kind */
    const mt_gpu *gpu; /* only in the report's own list, and only if it is of one device */
} mt_finding;

typedef MT_LIST(mt_finding) mt_findings;

enum { MT_SHARDS_WEIGHTS = 1, MT_SHARDS_GRADIENTS = 2, MT_SHARDS_STATE = 4, MT_SHARDS_ALL = 7 };
#define MT_EXPANDABLE_ALLOCATOR "expandable_segments"

/* What really ran. */
typedef struct {
    bool is_known;
    const char *dtypes[MT_ROLES];   /* of most of each role */
    const char *optimizer, *update; /* "AdamW", "foreach" */
    mt_tensor_kind batch;           /* its largest tensor */
    const char *frameworks;         /* a list in words; "" if there is none */
    unsigned sharded;
    int64_t offloaded[MT_ROLES];
    bool offloads_activations, is_compiled;
    const char *allocator, *allocator_settings; /* as it behaved, and as it was told to */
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
    bool is_virtual, uses_torch, is_attached, was_detached;
    bool was_offered_gpu;
    mt_ending ended;
    int64_t exit_status; /* or MT_UNKNOWN */
    bool is_abridged, lacks_details;
    mt_step_ranges kept_steps; /* if it is abridged */
    uint64_t lost_events, steps;
    mt_step_source step_source;
    int recomputed; /* true, false or MT_UNKNOWN */
    int64_t trainable_parameters, frozen_parameters;
    int64_t allocations, max_allocated, max_reserved;
    MT_LIST(mt_oom) ooms;
    mt_moment at_last_oom;
    int64_t max_process; /* by NVML; 0 if it gave none */
    mt_site first_site;
    mt_configuration ran;
    mt_findings findings; /* most important first */
    MT_LIST(mt_failed_call) failed_calls;
    MT_LIST(mt_blind_spot) unseen;
    bool follows_values;
    MT_LIST(mt_guess) guesses;
    mt_range_rows ranges;
    bool has_moment; /* another rank may have the moment that was asked for, and this one not */
    mt_moment moment;
    MT_LIST(const char *) summary; /* of the moment */
    mt_index *index;               /* of its trace, for further queries */
    mt_query *query;               /* NULL if the index is parked */
    int64_t started;               /* Unix time, in seconds */
    mt_history *history;           /* only if it was asked for */
};

typedef MT_LIST(mt_gpu) mt_gpus;

typedef MT_LIST(const char *) mt_sentences;

/* How much of its job a run holds. */
typedef struct {
    int64_t world_size;             /* the largest that any process gave */
    int64_t missing, first_missing; /* of the ranks that were meant to record */
    int64_t earlier_attempts;       /* by torchrun, whose traces are left out */
    const char *lost_preload;       /* cause and cure, if a program was started without memtrace */
    bool lacks_workers;             /* some that had ended were removed, for the size limit */
} mt_coverage;

typedef struct {
    const char *run;
    bool is_virtual;
    bool has_repeated_rank;      /* two processes claim one rank and device: perhaps two jobs */
    mt_gpus gpus;                /* by rank, then device */
    mt_gpus idle_gpus;           /* where those are CPUs: any GPUs that were opened, but never used */
    const mt_gpu *lead;          /* the one with the highest peak, of those that have the moment */
    const mt_gpu *out_of_memory; /* the one whose OOM matters most, if any had one */
    bool has_stacks, has_segments, is_of_one_rank; /* as was asked for */
    int64_t ranks;
    mt_coverage coverage;

    /* How the job ended, if the host was asked for: each process that died, the first to go first, and each
     * of whose end nothing sure can be said. */
    mt_sentences deaths, doubts;

    /* Of the GPUs that have the moment and any tensors. The three are NULL if there is only one. */
    size_t ranks_compared;
    const mt_gpu *emptiest, *median, *fullest;
    mt_finding imbalance; /* no kind if there is none */

    mt_host *host;             /* the fullest; NULL if none was recorded, or asked for */
    mt_findings host_findings; /* of every host */

    /* All of them, most important first. After the distinct ones come other ranks' repeats of those. */
    mt_findings findings;
    size_t distinct_findings;

    MT_LIST(struct mt_reading) readings; /* they own the indexes and queries */
} mt_report;

/* One thing about how two runs ran, in words. */
typedef struct {
    const char *name, *a, *b;
} mt_difference;

typedef struct {
    const mt_report *a, *b;
    MT_LIST(mt_difference) differences;
    int64_t change;
    int64_t roles[MT_ROLES];
    mt_site_rows sites;
    mt_module_rows modules, module_groups;
    bool identical;
    MT_LIST(const char *) explanation;
} mt_diff;

static inline bool mt_is_weights(mt_role role) {
    return role == MT_WEIGHTS_TRAINABLE || role == MT_WEIGHTS_FROZEN;
}

static inline bool mt_is_cpu(const mt_gpu *gpu) {
    return gpu->device == MT_HOST_DEVICE;
}

static inline bool mt_died_of_oom(const mt_gpu *gpu) {
    return gpu->ooms.count > 0 && !gpu->ooms.items[gpu->ooms.count - 1].caught;
}

static inline mt_gpu *mt_lead_of(mt_report *report) {
    return &report->gpus.items[report->lead - report->gpus.items];
}

/* Orders any list of rows, by the size of their bytes. */
int mt_largest_first(const void *a, const void *b);

/* Fills `order` with the roles by the size of their bytes; returns how many are not zero. */
size_t mt_rank_roles(const int64_t bytes[MT_ROLES], mt_role order[MT_ROLES]);

/* The role with most of the row's bytes; in a diff, the one that moved most the way that the row did. */
mt_role mt_main_role(const mt_site_row *row);

/* From its name, as in "bfloat16"; 0 if that does not say, or is NULL. */
int mt_bits_of(const char *dtype);

/* "1.50 GiB", without its sign. */
const char *mt_size_words(int64_t bytes);

/* "4.43 B", "138 M" */
const char *mt_count_words(int64_t count);

/* "0 to 5, 712 and 900 to 1000" */
const char *mt_step_ranges_words(const mt_step_ranges *ranges);

/* "optimizer state" */
const char *mt_role_words(mt_role role);

/* "step 2, backward" */
const char *mt_when_words(uint64_t step, mt_phase phase);

/* "float32 [2, 4096]" */
const char *mt_shape_words(const mt_tensor_kind *kind);

/* "GPU 1", "the CPU" */
const char *mt_device_name(const mt_gpu *gpu);

/* With the user's line, if that is another: "layers.py:5 (from train.py:9)". */
const char *mt_site_words(const mt_site *site);

/* "model.py:23", with the path made as short as it can be and still be found. */
const char *mt_location_words(const mt_frame *frame);

void mt_site_rows_free(mt_site_rows *sites);
void mt_gpus_free(mt_gpus *gpus);
void mt_segments_free(mt_segments *segments);
void mt_report_free(mt_report *report);
void mt_diff_free(mt_diff *diff);

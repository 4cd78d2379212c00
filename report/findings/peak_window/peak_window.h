/* The evidence for one device's findings: every tensor that lived in its extents, and a few statistics of
 * each context over the whole run. It is gathered during a pass that is made anyway. */
#pragma once

#include "report/findings/peak_window/extents.h"
#include "report/index/lives.h"

typedef struct {
    mt_life life;
    int64_t bytes, elements; /* the second is 0 if it has no shape */
    int width;               /* of an element, in bytes; or 0 */
    uint32_t shape, module;
    const mt_context_traits *context;
    const mt_span *birth;
    bool is_refused; /* the request that the job died of, as if it had been granted */
    bool follows_batch, is_weight_cast, is_unused_graph;
} mt_allocation;

/* Requests in a row, each for more than the last. */
typedef struct {
    uint64_t count, first_born, last_born;
    int64_t first_elements, last_elements;
} mt_ascent;

typedef struct {
    uint64_t births;
    uint64_t longest_life; /* in steps, of those that died before the window's end */
    mt_ascent latest, highest;
    bool is_consumed;       /* one died in a backward pass */
    bool is_collected_late; /* one outlived its step, and then the garbage collector freed it */
} mt_site_statistics;

/* Of an outermost module: the events of its mark and of its last allocation. */
typedef struct {
    uint64_t start, last;
} mt_module_call;

typedef struct {
    const char *name;
    const char *tree;            /* the root of a model other than the one being trained, or NULL */
    const char *layer;           /* the numbered block that it is or lies in, as "model.layers.3"; or NULL */
    const mt_allocation *weight; /* its largest */
    bool is_trainable;
} mt_module_facts;

/* The weights of the model being trained, at the peak. */
typedef struct {
    int64_t bytes, trainable_bytes;
    uint64_t count;
} mt_weights;

typedef struct {
    const mt_trace *trace;
    const mt_survey *survey;
    const mt_timeline *timeline;
    unsigned device;
    bool died_of_oom;
    uint64_t peak_at; /* these two are positions; both are the OOM's, if it died of one */
    uint64_t end_at;  /* otherwise that of the end of the last whole step */
    int64_t peak;     /* with the refused request */
    mt_extents extents;
    MT_LIST(mt_allocation) allocations; /* oldest first */
    MT_LIST(mt_module_call) calls;
    MT_LIST(uint64_t) backwards;    /* the event at which each began */
    mt_site_statistics *statistics; /* by context */
    mt_module_facts *modules;       /* by id */
    mt_weights weights;

    /* The labels of blocks on the host, in the latest walk and in the last before a backward pass ended. */
    int64_t walked_on_host[MT_LABELS_END], on_host[MT_LABELS_END];
    bool has_mappings, has_pools, has_direct_tensors;

    const mt_span *span; /* of the latest event */
    int64_t *elements;   /* by shape */
} mt_peak_window;

/* Returns what must listen to the pass, after which the window is finished. Free it in any case. */
mt_life_listener mt_begin_peak_window(const mt_trace *trace, const mt_survey *survey, const mt_gpu *gpu,
                                      mt_peak_window *window);
void mt_finish_peak_window(mt_peak_window *window, const mt_hindsight *hindsight);
void mt_peak_window_free(mt_peak_window *window);

#define MT_EACH_ALLOCATION(allocation, window)                                                               \
    for (mt_allocation * (allocation) = (window)->allocations.items;                                         \
         (allocation) < (window)->allocations.items + (window)->allocations.count; (allocation)++)

static inline bool mt_is_at_peak(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_is_live_at(&allocation->life, window->peak_at);
}

static inline bool mt_is_optimizer_scratch(const mt_allocation *allocation) {
    return allocation->life.role == MT_TEMPORARIES && allocation->birth->phase == MT_PHASE_OPTIMIZER;
}

/* How many calls had begun by that event. */
uint64_t mt_calls_by(const mt_peak_window *window, uint64_t event);

/* The event at which the next backward pass begins, or MT_NEVER. */
uint64_t mt_backward_after(const mt_peak_window *window, uint64_t event);

mt_site mt_site_of_allocation(const mt_peak_window *window, const mt_allocation *allocation);
mt_tensor_kind mt_kind_of_allocation(const mt_peak_window *window, const mt_allocation *allocation);

/* Whether the allocation was made under a Python function whose name begins so, in a file whose path holds
 * that.
 */
bool mt_is_made_under(const mt_peak_window *window, const mt_allocation *allocation, const char *file,
                      const char *function);

/* The evidence for one device's findings: every tensor that lived in its extents. */
#pragma once

#include "report/findings/peak_window/extents.h"
#include "report/query/holders.h"
#include "report/query/statistics.h"

typedef struct {
    const char *name;
    const char *tree;            /* the root of a model other than the one being trained, or NULL */
    const char *layer;           /* the numbered block that it is or lies in, as "model.layers.3"; or NULL */
    const mt_allocation *weight; /* its largest */
    bool is_trainable;           /* one of its weights requires a gradient */
    bool is_trained;             /* and gets one, or is in an optimizer */
} mt_module_facts;

/* The weights of the model being trained, at the peak. */
typedef struct {
    int64_t bytes, trainable_bytes;
    uint64_t count;
} mt_weights;

#define MT_TRANSFORMERS_MODELS "transformers/models/"

typedef struct {
    const char *library; /* the folder of the one that made the layers; "" if no one did; NULL if unknown */
    bool is_wrapped;     /* in a module of the script's own */
    bool is_from_config; /* and not from_pretrained */
} mt_origins;

typedef struct {
    mt_query *query;
    const mt_trace *trace;
    const mt_timeline *timeline;
    const mt_site_statistics *statistics; /* by context */
    bool died_of_oom, has_calls, has_backward;
    bool trains;      /* it has a backward pass or an optimizer */
    bool has_graphs;  /* CUDA graphs */
    uint64_t peak_at; /* these two are positions; both are the OOM's, if it died of one */
    uint64_t end_at;  /* otherwise that of the end of the last whole step */
    int64_t peak;     /* with the request that failed */
    int64_t request;  /* the size of that request, as it was made */
    mt_extents extents;
    mt_allocations allocations; /* oldest first */
    mt_module_facts *modules;   /* by id */
    mt_weights weights;
    mt_tensor_kind batch;
    int64_t evaluation_batch; /* its samples, in a job that trains; or 0 */
    mt_origins origins;
    bool lacks_bfloat16; /* the card does */
    mt_sentences files;  /* of the job's Python frames */
} mt_peak_window;

mt_peak_window mt_peak_window_of(mt_query *query);
void mt_peak_window_free(mt_peak_window *window);

#define MT_EACH_ALLOCATION(allocation, window) MT_EACH(allocation, (window)->allocations)

static inline bool mt_is_at_peak(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_is_live_at(allocation, window->peak_at);
}

static inline bool mt_is_weight_of_model(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_is_weights(allocation->role) && !window->modules[allocation->module].tree;
}

/* The first may be NULL, and wins a tie. */
static inline const mt_allocation *mt_larger_allocation(const mt_allocation *a, const mt_allocation *b) {
    return a && a->bytes >= b->bytes ? a : b;
}

static inline bool mt_is_optimizer_scratch(const mt_allocation *allocation) {
    return allocation->role == MT_TEMPORARIES && allocation->birth->phase == MT_PHASE_OPTIMIZER;
}

/* How many calls had begun by that event. */
uint64_t mt_calls_by(const mt_peak_window *window, uint64_t event);

/* The last of those, or NULL. */
const mt_module_call *mt_call_of(const mt_peak_window *window, uint64_t event);

/* The event at which the device's next tensor is made. */
uint64_t mt_next_birth(const mt_peak_window *window, const mt_allocation *allocation);

/* About when it would be freed, if only the next few operators, or the next module, read it. */
uint64_t mt_soon_after(const mt_peak_window *window, const mt_allocation *allocation);

/* The event at which the next backward pass begins, or MT_NEVER. */
uint64_t mt_backward_after(const mt_peak_window *window, uint64_t event);

mt_site mt_site_of_allocation(const mt_peak_window *window, const mt_allocation *allocation);
mt_tensor_kind mt_kind_of_allocation(const mt_peak_window *window, const mt_allocation *allocation);

/* Whether its Python stack has a function whose name starts with `function`, in a path that has `file`. */
bool mt_is_made_under(const mt_peak_window *window, const mt_allocation *allocation, const char *file,
                      const char *function);

/* Whether that operator of PyTorch's, such as "repeat", is on the native stack. False if PyTorch's libraries
 * are not on this machine. */
bool mt_is_made_by(const mt_peak_window *window, const mt_context_traits *context, const char *operator);

static inline mt_holder mt_holder_at(const mt_peak_window *window, const mt_allocation *allocation,
                                     uint64_t position) {
    return mt_holder_of(window->query, allocation, position);
}

static inline bool mt_is_in_graph_pool(const mt_allocation *allocation) {
    return allocation->context->is_graphed || allocation->context->is_in_graph_pool;
}

mt_configuration mt_configuration_of(const mt_peak_window *window, const mt_gpu *gpu);

/* The stages of mt_peak_window_of, each in a file of its own. */
void mt_describe_models(mt_peak_window *window);
void mt_find_batch(mt_query *query, mt_peak_window *window);
void mt_find_origins(mt_peak_window *window);
void mt_complete_update(mt_peak_window *window);
void mt_mark_what_follows_batch(mt_peak_window *window);
void mt_mark_unused_graphs(mt_peak_window *window);

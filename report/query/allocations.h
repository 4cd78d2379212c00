/* Tensors as the views see them: each row of the index, with its role and all else that the whole trace
 * tells. */
#pragma once

#include "report/query/query.h"

typedef struct {
    int64_t bytes;
    int64_t elements;      /* 0 if it has no shape */
    uint64_t born, died;   /* events; the second is MT_NEVER if it outlived the script */
    uint64_t since, until; /* a weight that is frozen or thawed is told in parts: the events of this one */
    uint64_t address;
    const mt_context_traits *context;
    const mt_span *birth;
    uint32_t shape, module, range, note; /* ids; the module is its owner, or else its maker */
    uint32_t made_shape;                 /* as it was asked for, whatever a label says */
    mt_role role;
    uint8_t label;     /* an mt_label_kind, given or inferred; or 0 */
    uint8_t width;     /* of an element, in bytes; or 0 */
    uint8_t host_kind; /* an mt_host_kind */
    bool is_collected; /* by Python's garbage collector */

    /* A weight that requires a gradient, or that gradient, and the job's optimizers do not have the weight.
     * If it gets no gradient either, its role is frozen. */
    bool is_unoptimized;

    /* Set by the peak window. */
    bool is_oom; /* the request that the job died of, as if it had been granted */
    bool follows_batch, is_weight_cast, is_unused_graph;
    bool is_explained; /* a finding has counted it as waste */
} mt_allocation;

typedef MT_LIST(mt_allocation) mt_allocations;

static inline bool mt_is_live_at(const mt_allocation *allocation, uint64_t position) {
    return allocation->since < position && position <= allocation->until;
}

/* Whether a forward pass made it and kept it. In training, that includes a KV cache. */
static inline bool mt_is_activation(const mt_allocation *allocation) {
    return allocation->role == MT_ACTIVATIONS || (allocation->role == MT_KV_CACHE && !allocation->label &&
                                                  allocation->birth->phase == MT_PHASE_FORWARD);
}

/* Appends one for the row, or one for each of its parts. It is quickest in order of birth. */
void mt_add_allocations(mt_query *query, const mt_row_cursor *at, mt_allocations *allocations);

/* Appends the request that the job died of. */
void mt_add_failed_request(mt_query *query, mt_allocations *allocations);

/* Oldest first. Free the items. */
mt_allocations mt_allocations_at(mt_query *query, uint64_t position);

/* Those of a device's long-lived rows that were live at a position. Start it zeroed; free the items. */
typedef struct {
    MT_LIST(size_t) places;
    size_t seen;
    uint64_t position;
} mt_long_lived;

/* As mt_allocations_at, for positions that mostly rise. A row that has died is not looked at again. */
mt_allocations mt_allocations_at_later(mt_query *query, uint64_t position, mt_long_lived *known);

/* The device's rows that were live at any position from the first to the second. */
#define MT_EACH_ROW(at, query, from, to)                                                                     \
    for (mt_row_cursor(at) =                                                                                 \
             mt_rows_between(&(query)->index->rows, from, to, (query)->device == MT_HOST_DEVICE);            \
         mt_next_row(&(at));)                                                                                \
        if ((query)->trace->contexts[(at).row->context].device == (query)->device)

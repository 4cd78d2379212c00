/* One device of one index, with what its queries have in common. */
#pragma once

#include "base/text.h"
#include "report/index/index.h"

struct mt_query {
    mt_index *index;
    const mt_trace *trace;
    const mt_timeline *timeline;
    unsigned device;
    const mt_device_facts *facts;
    bool died_of_oom;
    uint64_t end_at; /* the position of that OOM, or else of the end of the last whole step */
    bool was_parked, owns_index;
    uint64_t studies_from; /* the statistics leave out tensors that were born before this event */

    /* Worked out when they are first needed. */
    struct mt_statistics *statistics;
    struct mt_label_inference *inference;
    struct mt_holder_tables *holders;
    const mt_span *latest_birth;
};

/* The index must not advance meanwhile, and its ending must have been judged. One that is parked is open
 * until the query ends. On an error there is no query. */
mt_error mt_begin_query(mt_index *index, unsigned device, mt_query **query);

/* NULL is allowed. */
void mt_end_query(mt_query *query);

/* Calls back with a GPU's query, which is begun and ended for the purpose if the report did not keep it. */
mt_error mt_with_query(mt_gpu *gpu, void (*use)(mt_query *query, mt_gpu *gpu, void *argument),
                       void *argument);

/* Whether the job went on after that one of the device's OOMs. */
bool mt_was_oom_caught(const mt_query *query, const mt_oom_row *oom);

/* A snapshot whose stacks show no forward or backward pass, so that a tensor's life says nothing of its use.
 */
static inline bool mt_lacks_passes(const mt_query *query) {
    const mt_stretches *stretches = &query->index->stretches;
    return query->trace->kind.is_snapshot && !stretches->has_modules && !stretches->has_backward;
}

static inline uint64_t mt_context_count(const mt_query *query) {
    return mt_definition_count(query->trace->reader, MT_CONTEXT) + 1;
}

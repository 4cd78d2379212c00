#include "report/query/query.h"

#include "report/query/holders.h"
#include "report/query/label_inference.h"
#include "report/query/statistics.h"
#include "report/runs/run.h"

bool mt_was_oom_caught(const mt_query *query, const mt_oom_row *oom) {
    return query->index->ending.exit_status == 0 || query->index->devices.last_progress > oom->event ||
           query->index->ending.ooms_caught_before > oom->event || oom < MT_LAST(query->facts->ooms);
}

/* What trails the last step is counted in it, and may free everything. */
static uint64_t end_of_last_step(const mt_timeline *timeline) {
    const mt_span *span = MT_LAST(timeline->spans);
    while (span > timeline->spans.items &&
           (span->step > timeline->steps || span->phase == MT_PHASE_OTHER || span->phase == MT_PHASE_DATA ||
            (span->phase == MT_PHASE_EVAL && timeline->source != MT_STEPS_BY_MODULE)))
        span--;
    return mt_smaller(span->settled, timeline->end);
}

mt_error mt_begin_query(mt_index *index, unsigned device, mt_query **begun) {
    bool was_parked = !index->trace.reader, owns_index = index->has_dropped_tables;
    index = owns_index ? mt_new_index(index->path) : index;
    mt_error error = mt_read_error(index->path, owns_index ? mt_advance_index(index) : mt_open_index(index));
    mt_query *query = *begun = error ? NULL : mt_allocate(1, sizeof *query);
    if (!query) {
        mt_index_free(owns_index ? index : NULL);
        return error;
    }
    if (owns_index)
        mt_finish_index(index);
    *query = (mt_query){index,
                        &index->trace,
                        mt_timeline_of(index, device),
                        device,
                        mt_facts_of(index, device),
                        .was_parked = was_parked,
                        .owns_index = owns_index};
    query->latest_birth = query->timeline->spans.items;
    query->died_of_oom =
        query->facts->ooms.count > 0 && !mt_was_oom_caught(query, MT_LAST(query->facts->ooms));
    query->end_at =
        query->died_of_oom ? MT_LAST(query->facts->ooms)->event + 1 : end_of_last_step(query->timeline);
    return NULL;
}

void mt_end_query(mt_query *query) {
    if (!query)
        return;
    mt_statistics_free(query->statistics);
    mt_label_inference_free(query->inference);
    mt_holder_tables_free(query->holders);
    if (query->owns_index)
        mt_index_free(query->index);
    else if (query->was_parked)
        mt_park_index(query->index);
    free(query);
}

mt_error mt_with_query(mt_gpu *gpu, void (*use)(mt_query *query, mt_gpu *gpu, void *argument),
                       void *argument) {
    mt_query *own = NULL;
    mt_error error = gpu->query ? NULL : mt_begin_query(gpu->index, gpu->device, &own);
    if (!error)
        use(own ? own : gpu->query, gpu, argument);
    mt_end_query(own);
    return error;
}

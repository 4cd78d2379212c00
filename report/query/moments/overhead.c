#include "report/query/moments/overhead.h"

#include "report/query/symbols/sites.h"

static void sum_libraries(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                          bool with_stacks, mt_moment *moment) {
    mt_keys index = {0};
    for (size_t i = 0; i < snapshot->holdings.count; i++) {
        const mt_holding *holding = &snapshot->holdings.items[i];
        const mt_context *context = trace->contexts[holding->context].facts;
        const struct {
            mt_site site;
            const char *library;
            uint64_t kind;
        } key = {mt_site_of(trace->reader, context), mt_library_that_asked(trace->reader, context),
                 holding->kind};
        mt_library_row *row = MT_ROW(moment->library_rows, index, key);
        if (row->count++ == 0) {
            const mt_span *span = mt_span_of(timeline, holding->born);
            *row = (mt_library_row){0,
                                    key.library,
                                    holding->kind,
                                    1,
                                    key.site,
                                    span->step,
                                    span->phase,
                                    mt_text_of(trace->reader, holding->range),
                                    mt_stacks_of(trace->reader, context, with_stacks)};
        }
        row->bytes += (int64_t)holding->size;
        if (!mt_is_on_card(holding->kind))
            moment->off_card[holding->kind] += (int64_t)holding->size;
    }
    mt_keys_free(&index);
    const mt_totals *totals = &snapshot->totals;
    if (!totals->pools_serve_tensors && mt_pool_spare(totals) > 0)
        *MT_APPEND(moment->library_rows) =
            (mt_library_row){mt_pool_spare(totals), "unused in CUDA's pools", MT_MEMORY_POOLED,
                             .step = moment->step, .phase = moment->phase};
    moment->off_card[MT_MEMORY_MANAGED] += totals->managed;
    MT_SORT(moment->library_rows, mt_largest_first);
}

void mt_account_for_overhead(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                             int64_t capacity, bool with_stacks, mt_moment *moment) {
    const mt_totals *totals = &snapshot->totals;
    moment->cache = mt_cache_of(totals);
    moment->libraries = totals->libraries;
    moment->largest_hole = !snapshot->has_layout || trace->is_host_view ? MT_UNKNOWN
                           : snapshot->segments.count ? snapshot->segments.items[0].largest_hole
                                                      : 0;
    sum_libraries(trace, timeline, snapshot, with_stacks, moment);

    mt_remainder remainder =
        mt_remainder_at(&snapshot->samples, 0, snapshot->microseconds, mt_accounted(totals), capacity);
    moment->has_process = remainder.has_process;
    moment->context = remainder.context;
    moment->unexplained = remainder.unexplained;
    moment->card_free = remainder.card_free;
    moment->other_processes = remainder.other_processes;
    if (moment->has_process)
        moment->process =
            moment->allocated + moment->cache + moment->libraries + moment->context + moment->unexplained;
}

void mt_take_segments(const mt_trace *trace, mt_snapshot *snapshot, mt_moment *moment) {
    moment->segments = snapshot->segments;
    snapshot->segments = (mt_segments){0};
    for (size_t i = 0; i < moment->segments.count; i++) {
        const mt_segment *segment = &moment->segments.items[i];
        for (mt_placed_block *block = segment->blocks.items;
             block < segment->blocks.items + segment->blocks.count; block++) {
            const mt_life *life = mt_life_born(snapshot, block->born);
            block->role = life->role;
            block->site = mt_site_of(trace->reader, trace->contexts[life->context].facts);
        }
    }
}

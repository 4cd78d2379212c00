#include "report/analysis/overhead.h"

#include "report/analysis/sites.h"

static void sum_libraries(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                          bool with_stacks, mt_moment *moment) {
    mt_index index = {0};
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
    mt_index_free(&index);
    const mt_totals *totals = &snapshot->totals;
    if (!totals->pools_serve_tensors && mt_pool_spare(totals) > 0)
        *MT_APPEND(moment->library_rows) =
            (mt_library_row){mt_pool_spare(totals), "unused in CUDA's pools", MT_MEMORY_POOLED,
                             .step = moment->step, .phase = moment->phase};
    moment->off_card[MT_MEMORY_MANAGED] += totals->managed;
    MT_SORT(moment->library_rows, mt_largest_first);
}

static const mt_sample *nearest_sample(const mt_snapshot *snapshot) {
    const mt_sample *before = &snapshot->before, *after = &snapshot->after;
    if (!before->exists || !after->exists)
        return before->exists ? before : after;
    if (mt_is_whole(before) != mt_is_whole(after))
        return mt_is_whole(before) ? before : after;
    return snapshot->microseconds - before->record.time <= after->record.time - snapshot->microseconds
               ? before
               : after;
}

static int64_t remainder_of(const mt_sample *sample) {
    return (int64_t)sample->record.sample.process - sample->accounted;
}

static int64_t at_least_zero(int64_t bytes) {
    return bytes > 0 ? bytes : 0;
}

/* A sample is from another time, so only what events do not explain is taken from it. */
static void apply_sample(const mt_snapshot *snapshot, int64_t capacity, mt_moment *moment) {
    const mt_sample *nearest = nearest_sample(snapshot);
    const __typeof__(nearest->record.sample) *figures = &nearest->record.sample;
    bool knows_card = nearest->exists && (figures->used || figures->free);
    moment->card_free =
        knows_card
            ? at_least_zero((int64_t)figures->free + nearest->accounted - mt_accounted(&snapshot->totals))
            : MT_UNKNOWN;
    moment->other_processes = MT_UNKNOWN;
    moment->has_process = snapshot->first.exists;
    if (!moment->has_process)
        return;
    moment->context = figures->process ? remainder_of(&snapshot->first) : 0;
    moment->unexplained = remainder_of(nearest) - moment->context;
    moment->process =
        moment->allocated + moment->cache + moment->libraries + moment->context + moment->unexplained;
    /* From CUDA's capacity, since NVML's "used" also counts what the driver keeps for itself. */
    if (knows_card && capacity != MT_UNKNOWN)
        moment->other_processes = at_least_zero(capacity - (int64_t)(figures->free + figures->process));
}

void mt_account_for_overhead(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                             int64_t capacity, bool with_stacks, mt_moment *moment) {
    const mt_totals *totals = &snapshot->totals;
    moment->cache = at_least_zero(totals->reserved - totals->allocated);
    moment->libraries = totals->libraries;
    moment->largest_hole = !snapshot->has_layout      ? MT_UNKNOWN
                           : snapshot->segments.count ? snapshot->segments.items[0].largest_hole
                                                      : 0;
    sum_libraries(trace, timeline, snapshot, with_stacks, moment);
    apply_sample(snapshot, capacity, moment);
}

static int by_birth(const void *born, const void *life) {
    return mt_compare(*(const uint64_t *)born, ((const mt_life *)life)->born);
}

void mt_take_segments(const mt_trace *trace, mt_snapshot *snapshot, mt_moment *moment) {
    moment->segments = snapshot->segments;
    snapshot->segments = (mt_segments){0};
    for (size_t i = 0; i < moment->segments.count; i++) {
        const mt_segment *segment = &moment->segments.items[i];
        for (mt_placed_block *block = segment->blocks.items;
             block < segment->blocks.items + segment->blocks.count; block++) {
            const mt_life *life =
                bsearch(&block->born, snapshot->lives.items, snapshot->lives.count, sizeof *life, by_birth);
            block->role = life->role;
            block->site = mt_site_of(trace->reader, trace->contexts[life->context].facts);
        }
    }
}

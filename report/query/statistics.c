#include "report/query/statistics.h"

#include "report/query/kv_caches.h"

static void measure_shapes(const mt_reader *reader, mt_statistics *statistics) {
    uint64_t count = mt_definition_count(reader, MT_SHAPE);
    statistics->elements = mt_allocate(count + 1, sizeof *statistics->elements);
    statistics->widths = mt_allocate(count + 1, 1);
    for (uint64_t id = 1; id <= count; id++) {
        const mt_shape *shape = mt_definition(reader, MT_SHAPE, id);
        double product = 1;
        for (uint64_t i = 0; i < shape->dimensions; i++)
            product *= (double)shape->size[i];
        statistics->elements[id] = product < (double)MT_MAX_SIZE ? (int64_t)product : 0;
        statistics->widths[id] = (uint8_t)(mt_bits_of(mt_string(reader, shape->dtype)) / 8);
    }
}

static void note_request(mt_site_statistics *site, uint64_t born, int64_t elements) {
    mt_ascent *ascent = &site->latest;
    site->first_born = ascent->count ? site->first_born : born;
    if (ascent->count == 0 || elements <= ascent->last_elements)
        *ascent = (mt_ascent){1, born, born, elements, elements};
    else
        *ascent = (mt_ascent){ascent->count + 1, ascent->first_born, born, ascent->first_elements, elements};
    if (elements > site->highest.last_elements)
        site->highest = *ascent;
}

static void begin_step(mt_tally *of, uint64_t step) {
    if (of->count != of->last_count) {
        uint64_t rise = of->last_count ? mt_less(of->count, of->last_count) : 0;
        of->rises = rise ? (rise == of->rise ? of->rises : 0) + 1 : 0;
        of->first_rise = of->rises == 1 ? of->step : of->first_rise;
        of->last_rise = of->step;
        of->rise = rise;
    }
    of->longest_pause = of->count ? mt_larger(of->longest_pause, step - of->step) : 0;
    of->last_count = of->count;
    of->count = 0;
    of->step = step;
}

static void note_death(const mt_query *query, mt_site_statistics *site, const mt_row_cursor *at,
                       const mt_span *birth) {
    const mt_span *death = at->died < birth->end ? birth : mt_span_from(query->timeline, birth + 1, at->died);
    if (death->is_left_out)
        return;
    uint64_t steps = death->step - birth->step;
    site->has_died = true;
    site->is_consumed |= death->phase == MT_PHASE_BACKWARD;
    if (steps == 0)
        return;
    if (at->died < query->end_at)
        site->most_steps_alive = mt_larger(site->most_steps_alive, steps);
    site->is_collected_late |= at->row->is_collected && birth->step > 0;
}

static void go_through_rows(const mt_query *query, const mt_statistics *statistics) {
    const mt_context_traits *contexts = query->trace->contexts;
    const mt_timeline *timeline = query->timeline;
    const mt_span *birth =
                      query->studies_from ? mt_span_of(timeline, query->studies_from) : timeline->spans.items,
                  *last = MT_LAST(timeline->spans);
    mt_row_cursor at = mt_rows_born(&query->index->rows, query->studies_from, MT_NEVER);
    at.wants_host_alone = query->device == MT_HOST_DEVICE;
    while (mt_next_row(&at)) {
        if (contexts[at.row->context].device != query->device)
            continue;
        for (; at.born >= birth->end && birth < last; birth++)
            mt_note_use(timeline->tables, sizeof *birth);
        mt_site_statistics *site = &statistics->sites[at.row->context];
        note_request(site, at.born, statistics->elements[at.row->shape]);
        if (birth->step != site->tally.step)
            begin_step(&site->tally, birth->step);
        site->tally.count++;
        if (at.row->is_counted || !mt_is_within(&query->index->gaps, at.born)) {
            site->phase_plus_one = (uint8_t)(birth->phase + 1);
            site->makes_batches |= birth->phase == MT_PHASE_DATA;
        }
        if (contexts[at.row->context].concatenates)
            mt_note_concatenation(statistics->kv_caches, query, &at);
        if (at.died < timeline->end)
            note_death(query, site, &at, birth);
    }
}

const mt_statistics *mt_statistics_of(mt_query *query) {
    if (query->statistics)
        return query->statistics;
    const mt_reader *reader = query->trace->reader;
    mt_statistics *statistics = query->statistics = mt_allocate(1, sizeof *statistics);
    statistics->sites = mt_allocate(mt_context_count(query), sizeof *statistics->sites);
    statistics->batch_stacks = mt_allocate(mt_definition_count(reader, MT_PYTHON_FRAME) + 1, sizeof(bool));
    measure_shapes(reader, statistics);
    statistics->kv_caches = mt_new_kv_caches();
    go_through_rows(query, statistics);
    mt_finish_kv_caches(statistics->kv_caches, query);
    for (uint64_t id = 0; id < mt_context_count(query); id++)
        statistics->batch_stacks[query->trace->contexts[id].facts->python] |=
            statistics->sites[id].makes_batches;
    statistics->batch_stacks[0] = false;
    return statistics;
}

void mt_statistics_free(mt_statistics *statistics) {
    if (!statistics)
        return;
    free(statistics->sites);
    free(statistics->elements);
    free(statistics->widths);
    free(statistics->batch_stacks);
    mt_kv_caches_free(statistics->kv_caches);
    free(statistics);
}

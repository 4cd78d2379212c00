#include "report/query/timelines/history.h"

#include "report/query/moments/state.h"
#include "report/query/timelines/bookmarks.h"
#include "report/query/timelines/groups.h"
#include "report/query/timelines/step_peaks.h"
#include "report/query/timelines/thinning.h"
#include "report/runs/run.h"

/* The first point after an event, which is not before that one. Most lives are short, so it looks near by
 * first. */
static size_t point_after(const uint64_t *positions, size_t count, size_t from, uint64_t event) {
    size_t reach = 1;
    while (from + reach < count && positions[from + reach - 1] <= event)
        reach *= 4;
    return from +
           mt_count_below(positions + from, mt_smaller(reach, count - from), sizeof *positions, 0, event + 1);
}

/* Leaves in each point's roles their change since the point before. */
static void add_tensors(mt_query *query, mt_history *history, mt_grouper *grouper) {
    size_t count = history->points.count, next = 1;
    uint64_t *positions = mt_allocate(count, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[i] = history->points.items[i].position;
    mt_allocations parts = {0};
    MT_EACH_ROW(at, query, positions[1], positions[count - 1]) {
        while (positions[next] <= at.born)
            next++;
        if (at.died < positions[next])
            continue;
        parts.count = 0;
        mt_add_allocations(query, &at, &parts);
        MT_EACH(part, parts) {
            size_t first = part->since == at.born ? next : point_after(positions, count, next, part->since);
            size_t last = point_after(positions, count, first, part->until);
            if (first == last)
                continue;
            history->points.items[first].roles[part->role] += part->bytes;
            if (last < count)
                history->points.items[last].roles[part->role] -= part->bytes;
            if (grouper)
                mt_add_to_group(grouper, part, first, last);
        }
    }
    free(parts.items);
    free(positions);
}

static void complete_points(const mt_query *query, mt_history *history) {
    mt_range_cursor ranges = {0};
    const mt_span *span = query->timeline->spans.items;
    int64_t roles[MT_ROLES] = {0};
    for (mt_point *point = history->points.items + 1; point <= MT_LAST(history->points); point++) {
        span = mt_span_from(query->timeline, span, point->position - 1);
        point->step = span->step;
        point->phase = mt_is_recomputing_at(query->index, point->position) ? MT_PHASE_RECOMPUTE : span->phase;
        mt_move_ranges_to(&ranges, query->index, point->position);
        point->range =
            ranges.open.count ? mt_text_of(query->trace->reader, (*MT_LAST(ranges.open))->name) : NULL;
        mt_remainder remainder =
            mt_remainder_at(query, point->position, point->microseconds, point->accounted, MT_UNKNOWN);
        point->context = remainder.context;
        point->unexplained = remainder.unexplained;
        int64_t lacking = point->allocated;
        for (mt_role role = 0; role < MT_ROLES; role++)
            lacking -= point->roles[role] = roles[role] += point->roles[role];
        if (point->is_summary) /* A gap lacks the tensors that came and went within it. */
            point->roles[MT_TEMPORARIES] += lacking;
    }
    free((void *)ranges.open.items);
}

static void build(mt_query *query, mt_gpu *gpu, void *argument) {
    const mt_history_budget *budget = argument;
    mt_history *history = gpu->history;
    if (gpu->has_moment && !budget->is_of_steps)
        *MT_APPEND(history->bookmarks) = (mt_bookmark){gpu->moment.name, gpu->moment.position, 0};
    if (budget->points > 0)
        mt_add_bookmarks(query, gpu, history);
    if (budget->is_of_steps)
        mt_choose_step_peaks(query, history);
    else
        mt_choose_points(query, budget->points, history);
    mt_grouper *grouper = budget->groups ? mt_grouper_begin(query, history) : NULL;
    if (history->points.count > 1)
        add_tensors(query, history, grouper);
    complete_points(query, history);
    if (grouper)
        mt_grouper_end(grouper, budget->groups, budget->with_native);
}

mt_error mt_add_history(mt_gpu *gpu, mt_history_budget budget) {
    mt_history_free(gpu->history);
    gpu->history = mt_allocate(1, sizeof *gpu->history);
    return mt_with_query(gpu, build, &budget);
}

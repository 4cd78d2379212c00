#include "report/query/timelines/thinning.h"

enum { POINTS_FOR_EACH_FULL_PEAK = 1000, POINTS_IN_A_BUCKET = 3 };

typedef enum { HIGHEST, LOWEST, MOST_RESERVED, OOM, CANDIDATES } candidate;

/* As much of a point as choosing needs, since many are copied for each that is kept. */
typedef struct {
    uint64_t position, change, microseconds;
    int64_t allocated, reserved, libraries, accounted;
    const mt_checkpoint *special; /* of an OOM, or of a gap's peak or end */
} level;

/* Positions in which every change is kept, both included. */
typedef struct {
    uint64_t start, end;
} extent;

typedef struct {
    const mt_query *query;
    mt_history *history;

    MT_LIST(extent) extents;
    MT_LIST(uint64_t) marked; /* positions, in order */
    uint64_t bucket_width;    /* in changes; 0 to keep nothing outside the extents */
    bool cuts_at_steps;

    size_t next_marked;
    uint64_t changes, in_bucket;
    level best[CANDIDATES];
    const mt_span *span;
    uint64_t step;
    uint64_t quiet_until; /* before this position, a tensor's birth or death just goes into the bucket */
} thinner;

static bool is_in_extent(const thinner *thinning, uint64_t position) {
    MT_EACH(each, thinning->extents)
        if (position >= each->start && position <= each->end)
            return true;
    return false;
}

static const mt_span *last_of_step(const mt_timeline *timeline, const mt_span *span) {
    while (span < MT_LAST(timeline->spans) && span[1].step == span->step)
        span++;
    return span;
}

/* The whole step, or as much of it around the position as there is room for. */
static extent extent_around(const mt_timeline *timeline, uint64_t position, uint64_t room) {
    const mt_span *first = mt_span_at(timeline, position);
    while (first > timeline->spans.items && first[-1].step == first->step)
        first--;
    extent step = {first->start, last_of_step(timeline, first)->end};
    if (step.end - step.start <= room)
        return step;
    uint64_t start =
        mt_smaller(position > step.start + room / 2 ? position - room / 2 : step.start, step.end - room);
    return (extent){start, start + room};
}

/* Half of the budget is for extents, and half for buckets. */
static void plan(thinner *thinning, size_t budget) {
    const mt_timeline *timeline = thinning->query->timeline;
    uint64_t changes = thinning->query->facts->changes + thinning->query->facts->last.frees,
             room = budget / 2;
    if (changes <= budget) {
        *MT_APPEND(thinning->extents) = (extent){0, MT_NEVER};
        return;
    }
    MT_EACH(bookmark, thinning->history->bookmarks) {
        if (room <= budget / 16 || is_in_extent(thinning, bookmark->position))
            continue;
        extent around = *MT_APPEND(thinning->extents) = extent_around(timeline, bookmark->position, room / 2);
        room -= around.end - around.start;
    }
    uint64_t buckets = budget / 2 / POINTS_IN_A_BUCKET, steps = timeline->steps;
    thinning->cuts_at_steps = steps <= buckets;
    if (thinning->cuts_at_steps) /* Where steps take most buckets, only an unusually long one is cut up. */
        buckets = steps > buckets / 2 ? buckets / 8 : buckets - steps;
    thinning->bucket_width = buckets ? changes / buckets + 1 : 0;
}

static void keep(const thinner *thinning, const level *kept, bool is_full) {
    mt_change_kind kind = kept->special ? kept->special->kind : MT_AFTER_EVENT;
    *MT_APPEND(thinning->history->points) = (mt_point){
        .position = kept->position,
        .change = kept->change,
        .microseconds = kept->microseconds,
        .is_summary = kind == MT_GAP_PEAK || kind == MT_GAP_LEVEL,
        .is_full = is_full,
        .allocated = kept->allocated,
        .cache = kept->reserved - kept->allocated,
        .libraries = kept->libraries,
        .accounted = kept->accounted,
        .oom_request = kind == MT_OOM_CHANGE ? (int64_t)mt_smaller(kept->special->bytes, INT64_MAX) : 0,
    };
}

static int by_position(const void *a, const void *b) {
    return mt_compare(((const level *)a)->position, ((const level *)b)->position);
}

static void empty_bucket(thinner *thinning) {
    if (thinning->in_bucket == 0)
        return;
    qsort(thinning->best, CANDIDATES, sizeof *thinning->best, by_position);
    for (candidate i = 0; i < CANDIDATES; i++)
        if (thinning->best[i].position > (i == 0 ? 0 : thinning->best[i - 1].position))
            keep(thinning, &thinning->best[i], false);
    thinning->in_bucket = 0;
}

static level level_of(thinner *thinning, const mt_changes *changes) {
    const mt_totals *totals = &changes->totals;
    return (level){changes->position,
                   ++thinning->changes,
                   changes->microseconds,
                   totals->allocated,
                   totals->allocated + mt_cache_of(totals),
                   totals->libraries,
                   mt_accounted(totals),
                   NULL};
}

static inline void add_to_bucket(thinner *thinning, level now) {
    level *best = thinning->best;
    if (thinning->in_bucket == thinning->bucket_width)
        empty_bucket(thinning);
    if (thinning->in_bucket++ == 0) {
        best[HIGHEST] = best[LOWEST] = best[MOST_RESERVED] = now;
        best[OOM].position = 0;
    }
    if (now.allocated > best[HIGHEST].allocated)
        best[HIGHEST] = now;
    else if (now.allocated < best[LOWEST].allocated)
        best[LOWEST] = now;
    int64_t total = now.reserved + now.libraries,
            most = best[MOST_RESERVED].reserved + best[MOST_RESERVED].libraries;
    if (total > most || (total == most && now.allocated > best[MOST_RESERVED].allocated))
        best[MOST_RESERVED] = now;
}

/* The index leaves out the failures that the allocator got round by itself. */
static bool is_seen_oom(const mt_device_facts *facts, uint64_t event) {
    size_t earlier = MT_COUNT_BELOW(facts->ooms, event, event);
    return earlier < facts->ooms.count && facts->ooms.items[earlier].event == event;
}

static void find_next_disturbance(thinner *thinning, uint64_t position, bool is_in_gap) {
    const mt_intervals *gaps = &thinning->query->index->gaps;
    size_t next_gap = MT_COUNT_BELOW(*gaps, since, position);
    uint64_t until = is_in_gap || !thinning->bucket_width ? 0
                     : next_gap < gaps->count             ? gaps->items[next_gap].since
                                                          : MT_NEVER;
    if (thinning->next_marked < thinning->marked.count)
        until = mt_smaller(until, thinning->marked.items[thinning->next_marked]);
    if (thinning->cuts_at_steps)
        until = mt_smaller(until, thinning->span->end + 1);
    MT_EACH(each, thinning->extents)
        until = each->end > position ? mt_smaller(until, each->start) : until;
    thinning->quiet_until = until;
}

static void consider(thinner *thinning, const mt_changes *changes) {
    const mt_query *query = thinning->query;
    uint64_t position = changes->position;
    bool is_marked = thinning->marked.items[thinning->next_marked] == position;
    while (thinning->next_marked < thinning->marked.count &&
           thinning->marked.items[thinning->next_marked] == position)
        thinning->next_marked++;
    bool is_in_gap = mt_is_within(&query->index->gaps, position - 1);
    bool is_summary = (changes->kind == MT_GAP_PEAK || changes->kind == MT_GAP_LEVEL) && !is_marked;
    bool is_change = changes->kind > MT_AFTER_EVENT && !is_in_gap;
    thinning->span = mt_span_from(query->timeline, thinning->span, position - 1);
    find_next_disturbance(thinning, position, is_in_gap);
    if (thinning->cuts_at_steps && thinning->span->step != thinning->step)
        empty_bucket(thinning);
    thinning->step = thinning->span->step;
    if (!is_marked && !is_change && !is_summary)
        return;

    level now = level_of(thinning, changes);
    bool is_oom = is_change && changes->kind == MT_OOM_CHANGE && is_seen_oom(query->facts, position - 1);
    now.special = is_oom || is_summary ? changes->checkpoint : NULL;
    if (is_summary) {
        now.allocated = (int64_t)now.special->bytes;
        now.reserved = (int64_t)mt_larger(
            now.special->reserved ? now.special->reserved : (uint64_t)now.reserved, now.special->bytes);
    }
    if (is_marked || is_in_extent(thinning, position)) {
        empty_bucket(thinning);
        keep(thinning, &now, !is_summary);
    } else if (thinning->bucket_width) {
        add_to_bucket(thinning, now);
        thinning->best[OOM] = is_oom ? now : thinning->best[OOM];
    }
}

static void go_through_changes(thinner *thinning) {
    mt_changes changes = mt_changes_of(thinning->query->index, thinning->query->device);
    bool keeps_only_marks = !thinning->bucket_width && thinning->extents.count == 0;
    while (thinning->next_marked < thinning->marked.count) {
        if (keeps_only_marks)
            mt_seek(&changes, thinning->marked.items[thinning->next_marked] - 1);
        if (!mt_next_change(&changes))
            return;
        if (changes.position >= thinning->quiet_until ||
            (changes.kind > MT_AFTER_EVENT && changes.kind < MT_TENSOR_BORN))
            consider(thinning, &changes);
        else if (changes.kind >= MT_TENSOR_BORN)
            add_to_bucket(thinning, level_of(thinning, &changes));
    }
}

/* So that no part of a long run is far from a moment that can be looked into. */
static void hold_peaks_in_full(mt_history *history, size_t parts) {
    mt_point *point = history->points.items, *end = point + history->points.count;
    for (size_t part = 1; part <= parts; part++) {
        mt_point *highest = NULL;
        for (; point < end && point->change <= end[-1].change * part / parts; point++)
            if (!point->is_summary && (!highest || point->allocated > highest->allocated))
                highest = point;
        if (highest)
            highest->is_full = true;
    }
}

static int by_value(const void *a, const void *b) {
    return mt_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

void mt_choose_points(const mt_query *query, size_t budget, mt_history *history) {
    thinner thinning = {query, history, .span = query->timeline->spans.items};
    MT_EACH(bookmark, history->bookmarks)
        if (bookmark->position > 0)
            *MT_APPEND(thinning.marked) = bookmark->position;
    MT_SORT(thinning.marked, by_value);
    plan(&thinning, budget);
    MT_APPEND(history->points)->is_full = true; /* The empty start. */
    go_through_changes(&thinning);
    hold_peaks_in_full(history, budget / POINTS_FOR_EACH_FULL_PEAK);
    MT_EACH(bookmark, history->bookmarks)
        bookmark->point = MT_COUNT_BELOW(history->points, position, bookmark->position);
    free(thinning.extents.items);
    free(thinning.marked.items);
}

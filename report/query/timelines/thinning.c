#include "report/query/timelines/thinning.h"

#include "report/runs/run.h"

enum { POINTS_FOR_EACH_FULL_PEAK = 1000, POINTS_IN_A_BUCKET = 3 };

typedef enum { HIGHEST, LOWEST, MOST_RESERVED, REFUSAL, CANDIDATES } candidate;

/* The positions from start to end, both included. */
typedef struct {
    uint64_t start, end;
} window;

typedef struct {
    const mt_timeline *timeline;
    unsigned device;
    mt_history *history;

    MT_LIST(window) windows;
    MT_LIST(uint64_t) marked; /* positions, in order */
    uint64_t bucket_width;    /* in changes; 0 to keep nothing outside the windows */
    bool cuts_at_steps;

    size_t next_marked;
    uint64_t changes, in_bucket;
    mt_point best[CANDIDATES];
    uint64_t range;
    const char *range_name;
    mt_gap_totals gap;
    bool has_gap_totals;
} thinner;

static bool is_in_window(const thinner *thinning, uint64_t position) {
    for (size_t i = 0; i < thinning->windows.count; i++)
        if (position >= thinning->windows.items[i].start && position <= thinning->windows.items[i].end)
            return true;
    return false;
}

/* The whole step, or as much of it around the position as there is room for. */
static window window_around(const mt_timeline *timeline, uint64_t position, uint64_t room) {
    const mt_span *first = mt_span_at(timeline, position), *last = first;
    while (first > timeline->spans.items && first[-1].step == first->step)
        first--;
    while (last + 1 < timeline->spans.items + timeline->spans.count && last[1].step == last->step)
        last++;
    window step = {first->start, last->end};
    if (step.end - step.start <= room)
        return step;
    uint64_t start = position > step.start + room / 2 ? position - room / 2 : step.start;
    start = start < step.end - room ? start : step.end - room;
    return (window){start, start + room};
}

/* Half of the budget is for windows, and half for buckets. */
static void plan(thinner *thinning, uint64_t changes, size_t budget) {
    if (changes <= budget) {
        *MT_APPEND(thinning->windows) = (window){0, MT_NEVER};
        return;
    }
    uint64_t room = budget / 2;
    for (size_t i = 0; i < thinning->history->bookmarks.count && room > budget / 16; i++) {
        uint64_t position = thinning->history->bookmarks.items[i].position;
        if (is_in_window(thinning, position))
            continue;
        window around = *MT_APPEND(thinning->windows) = window_around(thinning->timeline, position, room / 2);
        room -= around.end - around.start;
    }
    uint64_t buckets = budget / 2 / POINTS_IN_A_BUCKET, steps = thinning->timeline->steps;
    thinning->cuts_at_steps = steps <= buckets;
    if (thinning->cuts_at_steps) /* Where steps take most buckets, only an unusually long one is cut up. */
        buckets = steps > buckets / 2 ? buckets / 8 : buckets - steps;
    thinning->bucket_width = buckets ? changes / buckets + 1 : 0;
}

static int by_position(const void *a, const void *b) {
    return mt_compare(((const mt_point *)a)->position, ((const mt_point *)b)->position);
}

static void empty_bucket(thinner *thinning) {
    if (thinning->in_bucket == 0)
        return;
    if (!thinning->best[REFUSAL].oom_request)
        thinning->best[REFUSAL] = thinning->best[HIGHEST];
    mt_sort(thinning->best, CANDIDATES, sizeof *thinning->best, by_position);
    for (candidate i = 0; i < CANDIDATES; i++)
        if (i == 0 || thinning->best[i].position != thinning->best[i - 1].position)
            *MT_APPEND(thinning->history->points) = thinning->best[i];
    thinning->in_bucket = 0;
}

static void add_to_bucket(thinner *thinning, const mt_point *point) {
    mt_point *best = thinning->best;
    if (thinning->in_bucket == thinning->bucket_width ||
        (thinning->cuts_at_steps && point->step != best[HIGHEST].step))
        empty_bucket(thinning);
    bool is_first = thinning->in_bucket++ == 0;
    if (is_first || point->allocated > best[HIGHEST].allocated)
        best[HIGHEST] = *point;
    if (is_first || point->allocated < best[LOWEST].allocated)
        best[LOWEST] = *point;
    if (is_first || point->oom_request)
        best[REFUSAL] = *point;
    int64_t held = point->allocated + point->cache + point->libraries;
    const mt_point *fullest = &best[MOST_RESERVED];
    int64_t most = fullest->allocated + fullest->cache + fullest->libraries;
    if (is_first || held > most || (held == most && point->allocated > fullest->allocated))
        best[MOST_RESERVED] = *point;
}

static const char *innermost_range(thinner *thinning, const mt_replay *replay) {
    uint64_t range = replay->ranges.count ? replay->ranges.items[replay->ranges.count - 1].name : 0;
    if (range != thinning->range)
        thinning->range_name = mt_text_of(replay->trace->reader, range);
    thinning->range = range;
    return thinning->range_name;
}

static bool sums_up_gap(thinner *thinning, const mt_record *record) {
    bool is_end = record->type == MT_GAP_END && thinning->has_gap_totals;
    if (!is_end && (record->type != MT_GAP_TOTALS || record->gap_totals.device != thinning->device))
        return false;
    thinning->has_gap_totals = !is_end;
    if (!is_end)
        thinning->gap = record->gap_totals;
    return true;
}

static void take_from_gap(const mt_gap_totals *gap, bool is_peak, mt_point *point) {
    int64_t reserved = is_peak && gap->reserved ? (int64_t)gap->reserved : point->allocated + point->cache;
    point->allocated = (int64_t)(is_peak ? gap->peak : gap->allocated);
    point->cache = reserved > point->allocated ? reserved - point->allocated : 0;
    point->is_summary = true;
    point->is_full = false;
}

static void on_event(void *owner, const mt_replay *replay, const mt_event *event) {
    thinner *thinning = owner;
    if (thinning->next_marked == thinning->marked.count)
        return;
    bool is_marked = thinning->marked.items[thinning->next_marked] == replay->position;
    bool is_change =
        mt_is_change(event) && event->context->facts->device == thinning->device && !replay->is_in_gap;
    bool is_summary = sums_up_gap(thinning, &event->record) && !is_marked;
    if (!is_marked && !is_change && !is_summary)
        return;
    while (thinning->next_marked < thinning->marked.count &&
           thinning->marked.items[thinning->next_marked] == replay->position)
        thinning->next_marked++;

    const mt_totals *totals = &replay->totals[thinning->device];
    const mt_span *span = mt_span_of(thinning->timeline, event->number);
    uint64_t refused = is_change && event->meaning == MT_TENSOR_REFUSED ? event->record.oom.size : 0;
    mt_point point = {
        .position = replay->position,
        .change = ++thinning->changes,
        .microseconds = event->record.time,
        .step = span->step,
        .phase = replay->recomputing_since != MT_NEVER ? MT_PHASE_RECOMPUTE : span->phase,
        .range = innermost_range(thinning, replay),
        .is_full = is_marked || is_in_window(thinning, replay->position),
        .allocated = totals->allocated,
        .cache = mt_cache_of(totals),
        .libraries = totals->libraries,
        .accounted = mt_accounted(totals),
        .oom_request = refused > INT64_MAX ? INT64_MAX : (int64_t)refused,
    };
    bool is_kept = point.is_full;
    if (is_summary)
        take_from_gap(&thinning->gap, event->record.type == MT_GAP_TOTALS, &point);
    if (is_kept) {
        empty_bucket(thinning);
        *MT_APPEND(thinning->history->points) = point;
    } else if (thinning->bucket_width) {
        add_to_bucket(thinning, &point);
    }
}

/* So that no part of a long run is far from a moment that can be looked into. */
static void hold_peaks_in_full(mt_history *history, size_t stretches) {
    mt_point *point = history->points.items, *end = point + history->points.count;
    for (size_t stretch = 1; stretch <= stretches; stretch++) {
        mt_point *highest = NULL;
        for (; point < end && point->change <= end[-1].change * stretch / stretches; point++)
            if (!point->is_summary && (!highest || point->allocated > highest->allocated))
                highest = point;
        if (highest)
            highest->is_full = true;
    }
}

static int by_value(const void *a, const void *b) {
    return mt_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int against_refusal(const void *event, const void *refusal) {
    return mt_compare(*(const uint64_t *)event, ((const mt_refusal *)refusal)->event);
}

/* The survey has left out the failures that the allocator got round by itself. */
static void keep_seen_refusals(mt_history *history, const mt_device_survey *surveyed) {
    for (mt_point *point = history->points.items; point < history->points.items + history->points.count;
         point++)
        if (point->oom_request && (surveyed->refusals.count == 0 ||
                                   !bsearch(&(uint64_t){point->position - 1}, surveyed->refusals.items,
                                            surveyed->refusals.count, sizeof(mt_refusal), against_refusal)))
            point->oom_request = 0;
}

mt_read_status mt_choose_points(const mt_trace *trace, const mt_survey *survey, unsigned device,
                                size_t budget, mt_history *history, mt_hindsight *hindsight) {
    thinner thinning = {&survey->timeline, device, .history = history};
    for (size_t i = 0; i < history->bookmarks.count; i++)
        if (history->bookmarks.items[i].position > 0)
            *MT_APPEND(thinning.marked) = history->bookmarks.items[i].position;
    MT_SORT(thinning.marked, by_value);
    plan(&thinning, survey->devices[device].changes, budget);

    MT_APPEND(history->points)->is_full = true; /* The empty start. */
    const mt_life_listener listener = {&thinning, .on_event = on_event};
    mt_read_status status = mt_follow_lives(trace, &survey->timeline, device, &listener, hindsight);
    hold_peaks_in_full(history, budget / POINTS_FOR_EACH_FULL_PEAK);
    keep_seen_refusals(history, &survey->devices[device]);
    for (size_t i = 0; i < history->bookmarks.count; i++)
        history->bookmarks.items[i].point = mt_point_from(history, history->bookmarks.items[i].position);
    bool is_whole = thinning.next_marked == thinning.marked.count;
    free(thinning.windows.items);
    free(thinning.marked.items);
    return status == MT_READ_OK && !is_whole ? MT_READ_CUT : status;
}

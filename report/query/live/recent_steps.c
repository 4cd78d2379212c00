#include "report/query/live/recent_steps.h"

/* As for the report's finding: growth must reach this many bytes a step, or this many in all. */
enum { LEAST_RATE = 32 << 10, LEAST_RISE = 8 << 20 };

/* The question is asked every second, so it takes more parts than a report's to keep noise from passing. */
enum { PARTS = 6, STEPS_SAMPLED = 8, SHORTEST_PART = 2, PART_GROWTH = 4 };
#define LEAST_SHARE_OF_RISE 0.4

/* Inference collects its results on purpose, so they must be this part of the peak, or of the room left. */
enum { PEAK_IN_RESULTS = 10 };

/* The steps whose lasting state is counted. The one before the peak's may have made state to be replaced. */
enum { STATE_STEPS = 2, NEWEST_STATE_AGE = 2 };

/* An unfinished step's roles are less sure, so it is shown only if it adds this part of the last peak. */
enum { PEAK_IN_MARGINS = 16 };

typedef struct {
    mt_peak peak;  /* its position is 0 if the step asked for nothing, or is in a gap */
    int64_t floor; /* the lowest of its phases' peaks, which depends least on the batch */
} step_level;

uint64_t mt_start_of_step(const mt_timeline *timeline, uint64_t step) {
    size_t first = MT_COUNT_BELOW(timeline->spans, step, step);
    return first < timeline->spans.count ? timeline->spans.items[first].start : MT_LAST(timeline->spans)->end;
}

static step_level level_of(const mt_query *query, uint64_t step) {
    uint64_t start = mt_start_of_step(query->timeline, step),
             end = mt_start_of_step(query->timeline, step + 1);
    const __typeof__(query->facts->phase_peaks) *peaks = &query->facts->phase_peaks;
    step_level level = {.floor = INT64_MAX};
    for (size_t i = MT_COUNT_BELOW(*peaks, position, start + 1);
         i < peaks->count && peaks->items[i].position <= end; i++) {
        level.peak = peaks->items[i].bytes > level.peak.bytes ? peaks->items[i] : level.peak;
        level.floor = peaks->items[i].bytes < level.floor ? peaks->items[i].bytes : level.floor;
    }
    return level;
}

void mt_list_recent_steps(const mt_query *query, mt_live_gpu *gpu) {
    const mt_intervals *gaps = &query->index->gaps;
    uint64_t steps = query->timeline->steps;
    gpu->recent.count = 0;
    for (uint64_t step = steps; step > mt_less(steps, MT_RECENT_STEPS); step--) {
        if (gaps->count > 0 && mt_start_of_step(query->timeline, step) <= MT_LAST(*gaps)->since)
            return;
        step_level level = level_of(query, step);
        if (level.peak.position)
            *MT_APPEND(gpu->recent) = (mt_recent_peak){step, level.peak.bytes};
    }
}

uint64_t mt_latest_peak(const mt_query *query) {
    if (query->died_of_oom)
        return query->end_at;
    mt_peak last = level_of(query, query->timeline->steps).peak,
            next = level_of(query, query->timeline->steps + 1).peak;
    mt_peak chosen = next.bytes > last.bytes + last.bytes / PEAK_IN_MARGINS ? next : last;
    return chosen.position ? chosen.position : query->timeline->end;
}

typedef struct {
    int64_t low, high; /* of its steps' floors; the second is 0 if none is known */
} part;

static part sample_part(const mt_query *query, uint64_t last_step, uint64_t length) {
    part floors = {INT64_MAX, 0};
    for (uint64_t back = 0; back < length && back < STEPS_SAMPLED; back++) {
        step_level level = level_of(query, last_step - back);
        if (level.peak.position)
            floors = (part){level.floor < floors.low ? level.floor : floors.low,
                            mt_higher(floors.high, level.floor)};
    }
    return floors;
}

/* Each part must rise by its share, and all of them by more than the first one varies. */
static int64_t rise_over(const mt_query *query, uint64_t length, int64_t harmless) {
    part parts[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        if (!(parts[i] = sample_part(query, query->timeline->steps - (PARTS - 1 - i) * length, length)).high)
            return 0;
    int64_t rise = parts[PARTS - 1].low - parts[0].low, rate = rise / (int64_t)((PARTS - 1) * length);
    for (size_t i = 1; i < PARTS; i++)
        if ((double)(parts[i].low - parts[i - 1].low) < LEAST_SHARE_OF_RISE * (double)rise / (PARTS - 1))
            return 0;
    return parts[PARTS - 1].low > parts[0].high && rise > harmless &&
                   (rate >= LEAST_RATE || rise >= LEAST_RISE)
               ? rate
               : 0;
}

int64_t mt_rate_of_state(const mt_allocations *live, uint64_t step) {
    int64_t bytes = 0;
    MT_EACH(tensor, *live) {
        uint64_t born = tensor->birth->step;
        if (born <= 1 || born + NEWEST_STATE_AGE + STATE_STEPS < step)
            continue;
        if (mt_is_weights(tensor->role)) /* The state came with a new model, and leaks if models do. */
            return 0;
        if (mt_role_has(tensor->role, MT_NEVER_LEAKS) && born + NEWEST_STATE_AGE <= step &&
            born + NEWEST_STATE_AGE + STATE_STEPS > step)
            bytes += tensor->bytes;
    }
    return bytes / STATE_STEPS;
}

static int64_t harmless_rise_in_inference(const mt_live_gpu *gpu) {
    int64_t room = gpu->capacity - gpu->max_allocated;
    int64_t measure = room > 0 && room < gpu->max_allocated ? room : gpu->max_allocated;
    return mt_higher(2 * gpu->peak.roles[MT_KV_CACHE], measure / PEAK_IN_RESULTS);
}

/* Short parts catch a leak soon after it begins, and long ones a slow or uneven one. Step 1 makes state that
 * the rest keep, and is left out. */
int64_t mt_recent_rise(const mt_query *query, const mt_live_gpu *gpu) {
    uint64_t longest = mt_less(query->timeline->steps, 1) / PARTS;
    bool counts_calls = query->timeline->source == MT_STEPS_BY_MODULE;
    if (longest < (counts_calls ? SHORTEST_PART : 1))
        return 0;
    int64_t harmless = counts_calls ? harmless_rise_in_inference(gpu) : 0;
    for (uint64_t length = SHORTEST_PART;; length *= PART_GROWTH) {
        int64_t rate = rise_over(query, mt_smaller(length, longest), harmless);
        if (rate > 0 || length >= longest)
            return rate > 2 * gpu->rate_of_state ? rate : 0;
    }
}

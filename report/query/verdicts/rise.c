#include "report/query/verdicts/rise.h"

/* A list of scalar losses rises by less. */
enum { LEAST_RATE = 8 << 10 };

enum { PARTS = 3, STEPS_FOR_TREND = 10, CALLS_FOR_TREND = 64 };

typedef struct {
    int64_t low, high;
} part;

/* From one part to the next; 0 unless each is above the one before. */
static int64_t mean_rise(const part *parts, size_t count, bool of_highs) {
    int64_t sum = 0;
    for (size_t i = 1; i < count; i++) {
        int64_t rise = of_highs ? parts[i].high - parts[i - 1].high : parts[i].low - parts[i - 1].low;
        if (rise <= 0)
            return 0;
        sum += rise;
    }
    return sum / (int64_t)(count - 1);
}

/* The later half of the steps is cut into parts, each of which must be above the one before. Step 1 makes
 * state that the rest keep, and is left out. */
mt_rise mt_rise_of(mt_index *index, unsigned device) {
    const mt_timeline *timeline = mt_timeline_of(index, device);
    uint64_t steps = timeline->steps;
    if (steps < PARTS)
        return (mt_rise){0};
    size_t count = mt_smaller(PARTS, steps - 1);
    uint64_t length = mt_larger(steps / 2 / PARTS, 1), first = steps + 1 - count * length;
    part parts[PARTS] = {{INT64_MAX, 0}, {INT64_MAX, 0}, {INT64_MAX, 0}};
    int64_t steady = 0;
    const mt_span *span = timeline->spans.items;
    MT_EACH_IN_TABLE(peak, timeline->tables, index->devices.facts[device]->phase_peaks) {
        mt_note_use(timeline->tables, sizeof *span);
        span = mt_span_from(timeline, span, peak->position - 1);
        steady = span->step > 1 ? mt_higher(steady, peak->bytes) : steady;
        if (span->step < first || span->step > steps)
            continue;
        part *own = &parts[(span->step - first) / length];
        *own = (part){peak->bytes < own->low ? peak->bytes : own->low, mt_higher(own->high, peak->bytes)};
    }
    for (size_t i = 0; i < count; i++)
        if (parts[i].high == 0)
            return (mt_rise){0};
    int64_t floor_rate = mean_rise(parts, count, false) / (int64_t)length;
    int64_t rate = mt_higher(floor_rate, mean_rise(parts, count, true) / (int64_t)length);
    bool counts_calls = timeline->source == MT_STEPS_BY_MODULE;
    /* A prompt's peak does not grow with the tokens that follow it. */
    return (mt_rise){rate >= LEAST_RATE ? rate : 0, floor_rate, counts_calls ? parts[count - 1].high : steady,
                     steps >= (counts_calls ? CALLS_FOR_TREND : STEPS_FOR_TREND)};
}

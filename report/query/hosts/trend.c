#include "report/query/hosts/trend.h"

/* Of the mean rate, which each stretch must reach. */
#define LEAST_SHARE_OF_RATE 0.4
#define LEAST_SHARE_IF_LAGGING 0.15

enum { WARM_UP_STEPS = 2, STEPS_TO_SPARE_THEM = 8 };

bool mt_steps_between(const mt_host_log *rank, uint64_t from, uint64_t to, uint64_t fewest, mt_steps *steps) {
    uint64_t first_step = rank->steps >= STEPS_TO_SPARE_THEM ? WARM_UP_STEPS : 1;
    *steps = (mt_steps){0};
    for (size_t i = 0; i < rank->step_ends.count; i++) {
        const mt_step_end *end = &rank->step_ends.items[i];
        if (end->step >= first_step && end->time >= from && end->time <= to && steps->count++ == 0)
            steps->ends = end;
    }
    return steps->count > MT_STRETCHES && steps->ends[steps->count - 1].step - steps->ends[0].step >= fewest;
}

const mt_step_end *mt_stretch_start(const mt_steps *steps, size_t stretch) {
    return &steps->ends[(steps->count - 1) * stretch / MT_STRETCHES];
}

double mt_step_at(const mt_steps *steps, uint64_t time) {
    const mt_step_end *before = steps->ends, *last = &steps->ends[steps->count - 1];
    if (time <= before->time || time >= last->time)
        return (double)(time <= before->time ? before : last)->step;
    while (before[1].time <= time)
        before++;
    return (double)before->step + (double)(before[1].step - before->step) * (double)(time - before->time) /
                                      (double)(before[1].time - before->time);
}

void mt_align_trend(mt_trend *trend, const mt_series *samples, const mt_steps *steps) {
    size_t next = 0;
    for (size_t i = 0; i < MT_STRETCHES; i++) {
        uint64_t from = mt_stretch_start(steps, i)->time, to = mt_stretch_start(steps, i + 1)->time;
        while (next < samples->points.count && samples->points.items[next].first_at < from)
            next++;
        if (next < samples->points.count && samples->points.items[next].first_at < to)
            trend->delays[i] = samples->points.items[next].first_at - from;
    }
}

static uint64_t start_of(const mt_trend *trend, const mt_steps *steps, size_t stretch) {
    return mt_stretch_start(steps, stretch)->time + trend->delays[stretch];
}

void mt_add_to_trend(mt_trend *trend, const mt_series *series, const mt_steps *steps, int sign) {
    for (size_t i = 0; i < MT_STRETCHES; i++)
        trend->floors[i] +=
            sign * mt_series_floor(series, start_of(trend, steps, i), mt_stretch_start(steps, i + 1)->time);
}

static double rate_between(const mt_trend *trend, const mt_steps *steps, size_t first, size_t last) {
    return (double)(trend->floors[last] - trend->floors[first]) /
           (mt_step_at(steps, start_of(trend, steps, last)) -
            mt_step_at(steps, start_of(trend, steps, first)));
}

int64_t mt_steady_rise(const mt_trend *trend, const mt_steps *steps, int64_t least) {
    double rate = rate_between(trend, steps, 0, MT_STRETCHES - 1);
    for (size_t i = 1; i < MT_STRETCHES; i++)
        if (rate_between(trend, steps, i - 1, i) <
            (trend->may_lag ? LEAST_SHARE_IF_LAGGING : LEAST_SHARE_OF_RATE) * rate)
            return 0;
    return trend->floors[MT_STRETCHES - 1] - trend->floors[0] >= least ? (int64_t)rate : 0;
}

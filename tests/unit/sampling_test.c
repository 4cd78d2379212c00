#include "interpose/sources/host/budget.h"
#include "report/index/series.h"
#include "report/query/hosts/trend.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>

enum { TENTH_OF_A_SECOND = 100000 };

Test(budget, work_of_any_cost_keeps_to_its_share) {
    const int64_t hour = INT64_C(36000) * TENTH_OF_A_SECOND;
    for (int64_t cost = 1000; cost <= 10000000; cost *= 10) {
        mt_budget budget = {.one_in = 200, .most_credit = 300000};
        int64_t spent = 0;
        for (int64_t now = 1; now < hour; now += TENTH_OF_A_SECOND) {
            if (mt_can_afford(&budget, cost, now)) {
                mt_spend(&budget, cost);
                spent += cost;
            }
        }
        cr_assert(spent <= hour / 200 + budget.most_credit && spent >= hour / 400);
    }
}

Test(series, thinning_loses_neither_extreme) {
    mt_series series = {.detail_size = sizeof(uint64_t)};
    int64_t highest = 0, lowest = INT64_MAX;
    uint64_t highest_at = 0, time = 1;
    for (int i = 0; i < 200000; i++, time += 1 + next_random() % 1000) {
        int64_t value = (int64_t)(next_random() >> 8);
        mt_series_add(&series, time, value, &time);
        highest_at = value > highest ? time : highest_at;
        highest = value > highest ? value : highest;
        lowest = value < lowest ? value : lowest;
    }
    cr_assert_leq(series.points.count, 512);
    cr_assert_eq(mt_series_ceiling(&series, 1, time), highest);
    cr_assert_eq(mt_series_floor(&series, 1, time), lowest);
    cr_assert_eq(*(const uint64_t *)mt_detail_of(&series, mt_series_point_at(&series, highest_at)),
                 highest_at);
    mt_series_free(&series);
}

Test(trend, a_rise_is_steady_though_samples_come_late_and_some_never) {
    enum { STEPS = 13, STEP_TIME = 100, RISE = 8 << 20 };
    mt_step_end ends[STEPS];
    mt_series samples = {0};
    for (uint64_t step = 0; step < STEPS; step++) {
        ends[step] = (mt_step_end){.step = step, .time = (step + 1) * STEP_TIME};
        if (step != 1 && step != 2)
            mt_series_add(&samples, ends[step].time + 5, (int64_t)step * RISE, NULL);
    }
    const mt_steps steps = {ends, STEPS};
    mt_trend trend = {0};
    mt_align_trend(&trend, &samples, &steps);
    mt_add_to_trend(&trend, &samples, &steps, 1);
    cr_assert_leq(llabs(mt_steady_rise(&trend, &steps, RISE) - RISE), 1);
    mt_series_free(&samples);
}

#include "interpose/sources/torch/walk_budget.h"

#include "base/clock.h"

#include <stdatomic.h>

/* In objects read, each about a microsecond. A 70 B model with its gradients and state has 5,000. */
enum { AT_START = 500000, FOR_EACH_SECOND = 10000, FOR_A_THREAD = 200 };

/* A walk that is only a repeat leaves enough for this many more like the last. */
enum { WALKS_IN_RESERVE = 4 };

static _Atomic uint64_t began_at, spent, last_cost;
static _Atomic unsigned reasons_served;

bool mt_can_afford_walk(mt_walk_reason reason) {
    if (!began_at)
        began_at = mt_microseconds();
    uint64_t earned = AT_START + (mt_microseconds() - began_at) / (1000000 / FOR_EACH_SECOND);
    if (reason == MT_WALK_AGAIN)
        return spent + WALKS_IN_RESERVE * last_cost <= earned;
    bool is_first = !(atomic_fetch_or(&reasons_served, 1U << reason) & 1U << reason);
    return is_first || spent + last_cost <= earned;
}

void mt_pay_for_walk(unsigned long objects_read) {
    last_cost = FOR_A_THREAD + objects_read;
    spent += FOR_A_THREAD + objects_read;
}

void mt_renew_walk_budget(void) {
    began_at = spent = last_cost = 0;
    reasons_served = 0;
}

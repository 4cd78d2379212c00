/* Keeps a kind of work within a share of one core, however much each turn costs. It starts with some credit,
 * so that a short job is seen in detail. Times are in microseconds. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

typedef struct {
    int64_t one_in;      /* its share of the time */
    int64_t most_credit; /* the most unused time that it saves up, unless one turn costs more */
    int64_t debt, counted_at;
} mt_budget;

static inline bool mt_can_afford(mt_budget *budget, int64_t cost, int64_t now) {
    int64_t earned = budget->counted_at ? (now - budget->counted_at) / budget->one_in : 0;
    budget->counted_at = budget->counted_at ? budget->counted_at + earned * budget->one_in : now;
    int64_t lowest = cost > budget->most_credit ? budget->most_credit - cost : 0;
    budget->debt = budget->debt - earned > lowest ? budget->debt - earned : lowest;
    return budget->debt + cost <= budget->most_credit;
}

static inline void mt_spend(mt_budget *budget, int64_t cost) {
    budget->debt += cost;
}

/* Which of a process's live blocks are a leak, as told by when they were born. */
#pragma once

#include "report/query/hosts/tensors.h"
#include "report/query/hosts/trend.h"

typedef struct {
    int64_t rate;                      /* in bytes a step, of all sites together */
    const mt_host_allocation *example; /* from the site that leaks most; NULL if none does */
} mt_host_leak;

/* For a process whose tensors rose by `rise` over those steps, and by `rate` in each. Unless
 * `room_for_deques` is zero, it leaves out each deque that would be full within that many bytes. */
mt_host_leak mt_find_host_leak(const mt_host_allocations *live, const mt_steps *steps, int64_t rise,
                               int64_t rate, int64_t room_for_deques);

#pragma once

#include <stdint.h>

/* A process tree's memory at one time, each page counted once. Pinned memory is part of anonymous or
 * shared. */
typedef struct {
    uint64_t anonymous;
    uint64_t shared_mapped, shared_open; /* two views of the same pages, each of which may miss some */
    uint64_t swap;
    uint64_t page_cache, shared_cache; /* the two parts of buff/cache, in the cgroup or else the machine */
    uint64_t limit, room;              /* the tighter of the cgroup's and the machine's */
    uint64_t oom_kills;
} mt_host_sample;

static inline uint64_t mt_host_total(const mt_host_sample *sample) {
    return sample->anonymous +
           (sample->shared_mapped > sample->shared_open ? sample->shared_mapped : sample->shared_open);
}

/* A job as it is now, for `memtrace top`. */
#pragma once

#include "report/model/host.h"

enum { MT_RECENT_STEPS = 240 };

typedef struct {
    int64_t rate;       /* in bytes a step; 0 if memory is level */
    int64_t steps_left; /* until it is full; or MT_UNKNOWN */
} mt_outlook;

typedef struct {
    uint64_t step;
    int64_t bytes;
} mt_recent_peak;

/* One process on one device. */
typedef struct {
    int64_t rank, pid, capacity;
    unsigned device;
    const char *name;
    bool is_virtual, has_ended, has_lost_events;
    uint64_t steps; /* finished ones */
    int64_t allocated, reserved, max_allocated;
    MT_LIST(mt_recent_peak) recent; /* newest first */
    mt_outlook outlook;
    uint64_t oom_count;
    mt_oom last_oom;

    /* A recent step's peak, which takes longer to work out and so may lag. It has totals and roles. Only the
     * GPU in focus has its sites and holders. */
    mt_moment peak;
    mt_holders holders;
    int64_t rate_of_state; /* in bytes a step: the growth that is no leak */
    bool has_sites;
} mt_live_gpu;

typedef struct {
    const char *hostname;
    mt_host_figures now;
    mt_outlook outlook;
} mt_live_host;

typedef struct {
    const char *run;
    bool is_running;
    int64_t world_size, earlier_attempts;
    MT_LIST(mt_live_gpu *) gpus; /* by rank, then device */
    size_t focus;                /* a place among them */
    MT_LIST(mt_live_host) hosts; /* fullest first */
    mt_sentences deaths, errors;
} mt_live_view;

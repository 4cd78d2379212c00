/* The traces of a running job, each with an index that is kept up to date. */
#pragma once

#include "report/query/live/gpu.h"
#include "report/runs/run.h"

typedef struct mt_live_device {
    mt_live_gpu gpu; /* first, so that a view's GPU leads back here */
    mt_index *index;
    mt_long_lived long_lived;
    bool is_stale;          /* the trace has grown since its peak was broken down */
    int64_t broken_down_at; /* in milliseconds; 0 if it has not been */
} mt_live_device;

typedef struct {
    const char *path;
    mt_index *index; /* NULL once the trace is of no more interest */
    bool is_rank;    /* it has been read, and is no worker's */
    bool has_ended, is_complete;
    mt_error error;
    uint64_t size_at_error;
    mt_live_device *devices[MT_MAX_DEVICES];
} mt_live_trace;

/* Start it zeroed. */
typedef struct {
    MT_LIST(mt_live_trace *) list; /* in order of path */
    int64_t earlier_attempts;
} mt_live_traces;

/* Finds the run's new traces, forgets those that are gone, and reads what the rest have gained. */
void mt_catch_up_with_run(const char *run, mt_live_traces *traces);

void mt_live_traces_free(mt_live_traces *traces);

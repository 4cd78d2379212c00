/* The index of one trace: tables that one pass over its events fills, and that every view queries. The pass
 * can be resumed as the trace grows. Nothing outside this folder reads events.
 *
 * Events are numbered from 0, but for measurements, which a timer may put anywhere. A *position* is how many
 * have been applied. The host is one more device. */
#pragma once

#include "report/index/changes.h"
#include "report/index/devices.h"
#include "report/index/ending.h"
#include "report/index/host_log.h"
#include "report/index/labels.h"
#include "report/index/ranges.h"
#include "report/index/searches.h"
#include "report/index/timeline.h"

/* A CUDA allocation that is not a tensor, or a mapping of a segment's memory. */
typedef struct {
    uint64_t born, died;
    uint64_t address, size;
    uint64_t segment_since; /* the event at which it was known for one of PyTorch's segments, or MT_NEVER */
    uint32_t context, range, owner;
    mt_memory_kind kind;
    bool is_mapping, is_for_graph;
} mt_cuda_row;

/* A freed block, while it waited on other streams. Its address tells its device. */
typedef struct {
    uint64_t born, died;
    uint64_t address, size;
} mt_pending_row;

/* Of an outermost module. */
typedef struct {
    uint64_t start, last; /* the events of its mark and of its last allocation */
    uint32_t module;
    bool uses_gradients; /* in some allocation, or it is checkpointed */
} mt_module_call;

/* Where cudnn.benchmark had timed a convolution's engines. */
typedef struct {
    uint64_t event;
} mt_benchmark;

/* The events from the first up to the second, which is MT_NEVER while it lasts. */
typedef struct {
    uint64_t since, until;
} mt_interval;

typedef MT_TABLE(mt_interval) mt_intervals;

struct mt_index {
    const char *path;
    bool has_dropped_tables;
    uint64_t beginnings; /* how often the pass has begun */
    mt_trace trace;
    mt_tables tables;
    mt_rows rows;
    mt_labels labels;
    mt_searches searches;
    mt_checkpoints checkpoints;
    MT_TABLE(mt_cuda_row) cuda_rows;
    MT_TABLE(mt_pending_row) pending_rows;
    MT_TABLE(mt_module_call) calls;
    MT_TABLE(mt_benchmark) benchmarks;
    mt_intervals gaps, recomputations;
    mt_intervals host_runs; /* in a job that uses a GPU, the events that concern only the host */
    mt_stretches stretches;
    mt_ranges ranges;
    mt_devices devices;
    mt_host_log host;
    mt_process_ending ending;

    mt_timeline timelines[2];                 /* see mt_timeline_of */
    struct mt_pass *pass;                     /* NULL once the index is finished */
    uint64_t definitions[MT_DEFINITIONS_END]; /* how many it may refer to, while it is parked */
};

/* An empty one, for a path that lasts as long. */
mt_index *mt_new_index(const char *path);

/* Opens the trace and reads no event, so that its properties can be looked at. */
mt_read_status mt_open_index(mt_index *index);

/* Reads all that has been written since the last call. It begins again by itself if the job has abridged the
 * trace, or has turned out to be of another kind. Pointers into the tables are then stale. A failure leaves
 * it empty. */
mt_read_status mt_advance_index(mt_index *index);

/* Frees what only the pass needs, and judges how the process ended. The index cannot advance any more. */
void mt_finish_index(mt_index *index);

/* For a run of many traces. A parked index, which must be finished, takes next to no memory. Its definitions
 * are loaded again by mt_open_index. */
void mt_park_index(mt_index *index);

/* For a parked index whose tables take too much disk. It keeps how the process ended and the host's figures,
 * and a query of it has to index the trace again. */
void mt_drop_tables(mt_index *index);

/* NULL is allowed. */
void mt_index_free(mt_index *index);

/* The end of the interval that holds an event; the event itself if none does. */
static inline uint64_t mt_skip_interval(const mt_intervals *intervals, uint64_t event) {
    size_t begun = MT_COUNT_BELOW(*intervals, since, event + 1);
    return begun > 0 ? mt_larger(event, intervals->items[begun - 1].until) : event;
}

static inline bool mt_is_within(const mt_intervals *intervals, uint64_t event) {
    return mt_skip_interval(intervals, event) > event;
}

static inline bool mt_is_recomputing_at(const mt_index *index, uint64_t position) {
    return position > 0 && mt_is_within(&index->recomputations, position - 1);
}

/* The position before any events just ahead of it that concern only the host. */
static inline uint64_t mt_before_host_run(const mt_index *index, uint64_t position) {
    size_t earlier = MT_COUNT_BELOW(index->host_runs, until, position);
    return earlier < index->host_runs.count && index->host_runs.items[earlier].until == position
               ? index->host_runs.items[earlier].since
               : position;
}

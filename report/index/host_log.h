/* What one trace says of its host. Times are in microseconds since the epoch, so that the logs of several
 * processes can be laid side by side. */
#pragma once

#include "report/index/ending.h"
#include "report/index/series.h"

enum { MT_PINNED_IN_ANONYMOUS, MT_PINNED_IN_SHARED, MT_PINNED_ELSEWHERE, MT_PINNED_PLACES };

/* A process that this one sampled. */
typedef struct {
    int64_t pid, parent;
    const char *name;
    mt_series private_bytes;
    uint64_t gone_at; /* or 0 */
} mt_process_log;

typedef struct {
    uint64_t step, time;
} mt_step_end;

/* Over all of PyTorch's pinned blocks, each by the largest request that it served. */
typedef struct {
    int64_t asked, granted;
    int64_t worst_asked, worst_granted; /* the block that lost most */
    uint64_t blocks;
    uint32_t context, creator, serial;
    int64_t lost_in_large; /* by the blocks of over 1 MiB */
} mt_rounding;

typedef struct {
    int64_t asked, granted;
    uint32_t context, creator, serial;
} mt_pinned_block;

/* One that this process made or received. */
typedef struct {
    uint64_t time, address, size;
    uint32_t creator, serial;
    uint32_t context, shape; /* of the tensor that was first put into it */
} mt_shared_block;

typedef struct {
    mt_index *index;
    mt_process_ending *ending;
    const char *hostname;
    int64_t pid, parent, rank, world_size, root, process_start, threshold;
    bool is_worker, is_loader, is_attached, has_blocks, has_allocator;
    bool began_as_worker, trains;
    bool is_helper; /* its end is the job's own affair: see query/hosts/endings.h */
    uint64_t began_at;
    uint64_t alive_until;  /* after its last sign, if it has no heartbeat and was sampled later */
    const char *ancestors; /* pids between commas */
    const char *cgroup;
    const char *torch, *allocator_settings; /* either may be NULL */
    uint64_t cgroup_inode, first_oom_kills;

    uint64_t steps;
    MT_LIST(mt_step_end) step_ends; /* the first two, the last before the end, and some between */
    mt_series tensors;              /* all but mapped files */
    mt_series private_tensors, shared_tensors, pinned[MT_PINNED_PLACES];
    mt_series free_in_heap;
    mt_rounding rounding;

    mt_series samples; /* whose details are mt_host_samples */
    mt_series oom_kills;
    MT_LIST(mt_process_log) processes;
    MT_TABLE(mt_shared_block) shared_blocks;

    int64_t bytes[MT_HOST_KINDS];
    MT_LIST(mt_pinned_block) pinned_blocks;
    MT_LIST(size_t) latest_with_pid; /* a place among the processes, plus one */
    mt_keys pinned_addresses, pids;
} mt_host_log;

typedef MT_LIST(mt_host_log *) mt_host_logs;

void mt_begin_host_log(mt_index *index);

/* For each event that is about the host. */
void mt_add_to_host_log(mt_index *index, const mt_record *event);

/* Once the process's ending has been judged. The first gives its names and steps, and may be repeated while
 * the trace grows. */
void mt_describe_host_log(mt_index *index);
void mt_complete_host_log(mt_index *index);

static inline bool mt_was_alive_at(const mt_host_log *log, uint64_t time) {
    return log->began_at <= time && time <= log->alive_until;
}

void mt_host_log_free(mt_host_log *log);

/* What one trace says of its host, gathered during its survey. Times are in microseconds since the epoch, so
 * that the logs of several processes can be laid side by side. */
#pragma once

#include "report/index/series.h"
#include "report/index/survey.h"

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
    mt_site site;
    uint32_t creator, serial;
} mt_rounding;

typedef struct {
    const char *path, *hostname;
    int64_t pid, parent, rank, world_size, root, process_start, threshold;
    bool is_worker, is_loader, is_attached, has_blocks, uses_torch;
    uint64_t began_at, last_sign;
    uint64_t alive_until; /* later, if it has no heartbeat and was sampled after that */

    mt_ending ended;     /* as far as this trace alone tells */
    bool is_silent;      /* it is over, and nothing says why */
    uint64_t failed_at;  /* when its script ended, if it then exited with an error; or 0 */
    int64_t exit_status; /* or MT_UNKNOWN */
    int stop_signal;     /* that another process of the job sent it; or 0 */
    bool was_stopped_by_ancestor, began_as_worker, trains, was_detached, has_shut_down;
    bool is_helper;        /* its end is the job's own affair: see endings.h */
    const char *ancestors; /* pids between commas */
    uint64_t lost_events;
    const char *cgroup;
    uint64_t cgroup_inode, first_oom_kills;
    int64_t oom_kills_witnessed, oom_kills_now; /* after its end; either may be unknown */

    uint64_t steps;
    MT_LIST(mt_step_end) step_ends; /* the first two, the last before the end, and some between */
    mt_series tensors;              /* all but mapped files */
    mt_series private_tensors, shared_tensors, pinned[MT_PINNED_PLACES];
    mt_series free_in_heap;
    mt_rounding rounding;

    mt_series samples; /* whose details are mt_host_samples */
    mt_series oom_kills;
    MT_LIST(mt_process_log) processes;
} mt_host_log;

typedef MT_LIST(mt_host_log *) mt_host_logs;

/* Surveys the trace, in the view that gives its phases. Free both whatever the status. */
mt_read_status mt_survey_with_log(const mt_trace *trace, const char *path, mt_survey *survey,
                                  mt_host_log *log);

/* After Ctrl-C, Python shuts down in good order but writes no trailer. */
mt_ending mt_ending_of(const mt_reader *reader, const mt_survey *survey);

/* By exit or _exit; else MT_UNKNOWN. */
int64_t mt_exit_status_of(const mt_reader *reader, const mt_survey *survey);

static inline bool mt_was_alive_at(const mt_host_log *log, uint64_t time) {
    return log->began_at <= time && time <= log->alive_until;
}

void mt_host_log_free(mt_host_log *log);

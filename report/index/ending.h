/* How one process ended, as far as its own trace and the machine that reads it can tell.
 * query/hosts/endings.h compares the processes of a job. Times are in microseconds since the epoch. */
#pragma once

#include "report/index/changes.h"
#include "report/model/model.h"

typedef struct {
    mt_ending how;
    int64_t exit_status; /* or MT_UNKNOWN */
    int stop_signal;     /* that another process of the job sent it; or 0 */
    bool was_stopped_by_ancestor, was_detached, has_trailer;
    bool has_shut_down; /* after Ctrl-C, Python does so in good order but writes no trailer */
    bool is_silent;     /* it is over, and nothing says why */
    uint64_t last_sign;
    uint64_t failed_at; /* when its script ended, if it then exited with an error; or 0 */
    uint64_t lost_events;
    uint64_t ooms_caught_before;                /* a position */
    int64_t oom_kills_witnessed, oom_kills_now; /* its cgroup's, after its end; either may be unknown */

    uint64_t script_ended_at;
    uint8_t status_in_trailer;
} mt_process_ending;

/* For any event that is about no block. */
void mt_add_to_ending(mt_index *index, const mt_record *event);

/* Whenever the pass has paused, or is over. */
void mt_judge_ending(mt_index *index);

/* Cuts the events into *stretches*, by what the job is doing. A phase is often known only from what follows
 * it, so timeline.h names them afterwards. */
#pragma once

#include "report/index/devices.h"
#include "trace/steps.h"

typedef enum {
    MT_BETWEEN,
    MT_IN_MODULE,
    MT_IN_BACKWARD,
    MT_IN_OPTIMIZER,
    MT_LEFT_OUT, /* a gap in which the job moved on */
    MT_AFTER_SHUTDOWN
} mt_activity;

typedef struct {
    uint64_t start, microseconds;
    uint64_t last_request; /* the position after its last allocation or OOM; 0 if it had none */
    uint64_t data_start;   /* between calls: where the next batch began to arrive, or MT_NEVER */
    uint32_t module;       /* the outermost */

    /* The steps that it counts for, as in mt_step_counts. Only a gap has more than one. */
    uint32_t updates, backwards, calls;
    bool is_after_update : 1, is_after_backward : 1;
    bool joins_update : 1; /* it is a further optimizer's, in the same step */

    bool uses_gradients : 1, is_checkpointed : 1, is_eval_mode : 1;
    bool has_loader : 1, has_upload : 1, ends_in_oom : 1;
    mt_activity activity;
} mt_stretch;

typedef struct {
    MT_TABLE(mt_stretch) list;
    mt_step_counter counter;
    uint64_t microseconds;     /* of the event that is being read */
    int64_t gradient_votes;    /* in the current call */
    uint64_t optimizer_thread; /* that is in an update; 0 if that is not known */
    bool has_modules, has_backward, awaits_closure;
    int64_t allocated_at_loader;
    uint64_t gap_start, gap_microseconds;

    /* After an attach. */
    uint64_t attached_at;
    uint64_t older_than; /* freeing a tensor born before this event shows that the first step is partial */
    bool is_in_unmarked_backward; /* one that had begun already */
    bool is_past_first_backward, is_past_first_update, began_mid_step;
} mt_stretches;

void mt_begin_stretches(mt_index *index);

/* For those that give the phases. Only the first of a run can begin a stretch. */
void mt_add_requests_to_stretch(mt_index *index, const mt_live_set *live, const mt_requests *requests);

/* For any event that is not read as part of a run. */
void mt_add_to_stretch(mt_index *index, const mt_live_set *live, const mt_record *event);

/* No event before this is in a step, whatever comes later. */
static inline uint64_t mt_earliest_end_of_setup(const mt_stretches *stretches) {
    return mt_smaller(stretches->list.items[0].data_start,
                      stretches->list.count > 1 ? stretches->list.items[1].start : MT_NEVER);
}

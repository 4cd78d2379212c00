/* Keeps walks to about half a second plus 1% of the job's time, however many modules it has. Their cost is
 * counted in objects read, not timed, so that a job of ordinary size gets the same walks on a busy machine.
 * Thread-safe. */
#pragma once

#include <stdbool.h>

/* Why a walk is wanted. Each reason but the first gets one free walk, so that no role is ever lost. */
typedef enum {
    MT_WALK_AGAIN, /* it will probably find little that is new */
    MT_WALK_FOR_WEIGHTS,
    MT_WALK_FOR_GRADIENTS,
    MT_WALK_FOR_STATE,
    MT_WALK_FOR_OOM,
    MT_WALK_REASONS,
} mt_walk_reason;

/* Whether the budget allows a walk. The first call for a reason uses up that reason's free walk. */
bool mt_can_afford_walk(mt_walk_reason reason);
void mt_pay_for_walk(unsigned long objects_read);

/* For a new trace. */
void mt_renew_walk_budget(void);

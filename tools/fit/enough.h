/* Decides when a dry run has shown enough. docs/fit.md gives the rules. */
#pragma once

#include "tools/fit/dry_run.h"
#include "tools/steps.h"

/* Start it zeroed, and free the follower. */
typedef struct {
    mt_follower follower;
    uint64_t first_step_at; /* in microseconds; 0 until a step is over */
} mt_watch;

/* If so, it also sets the outcome's `was_rising`. */
bool mt_has_seen_enough(mt_dry_run *dry_run, mt_watch *watch);

/* Cuts each trace after its last whole step, or the one that the user chose, so that it does not matter how
 * soon the end came. Returns whether any had gone on past the user's choice, after which nothing that it did
 * counts. */
bool mt_cut_traces(const mt_dry_run *dry_run, mt_watch *watch, bool was_stopped);

/* Writes the marks and ranges by which the index knows steps and phases, from a history's stacks and its
 * record_function annotations. */
#pragma once

#include "report/snapshots/training.h"

/* Start it with the first five set and the rest zeroed. */
typedef struct {
    const mt_snapshot_device *of;
    const mt_history_scan *scan;
    const mt_training *training;
    mt_stacks_cache *stacks;
    mt_output *out;

    uint64_t first_time; /* of the history */
    uint32_t next_annotation;
    bool has_annotated_updates;
    uint64_t update; /* the name of the one that stacks began, while it lasts */
    bool is_in_backward, is_in_call;
    uint64_t root, call;      /* of the latest request outside a backward pass */
    uint32_t backward_caller; /* a stack */
} mt_phases;

void mt_begin_phases(mt_phases *phases);

/* For each entry, before its own events. Sets the output's time. */
void mt_follow_phases(mt_phases *phases, uint32_t place, const mt_snapshot_entry *entry);

/* After an allocation's own events. */
void mt_follow_allocation(mt_phases *phases, uint32_t place);

void mt_end_phases(mt_phases *phases);

/* The context of a request that was just followed, or of an older block. */
mt_context mt_context_of_stack(mt_phases *phases, uint32_t stack);

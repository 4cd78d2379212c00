/* What a process tree holds, with each page counted once. docs/host-memory.md gives the method.
 *
 * The kernel's counters are free to read, but count a shared page for each process that has it. A rollup
 * (smaps_rollup) divides the page among them, but takes time in proportion to the memory. So the counters
 * give the changes, and rollups, as often as their budget allows, say how much is shared. */
#pragma once

#include "interpose/sources/host/budget.h"
#include "interpose/sources/host/tree.h"
#include "trace/records.h"

/* Start it zeroed. */
typedef struct {
    mt_budget rollups, descriptors;
    int64_t rollups_at, grown_at, rollups_cost, descriptors_cost;
    uint64_t among_children; /* pages that forks share with one another, but no longer their parent */
    uint64_t of_outsiders;   /* under gVisor, what the sandbox's other programs hold */
    uint64_t shared_in_rollups, swap_twice, shared_open;
    int64_t descriptors_at;
    uint64_t all_shared_then; /* the machine's or the cgroup's shared memory, when they were last read */
} mt_usage;

/* For a tree that has just been refreshed. Sets the sample's own four figures, and each member's private
 * bytes. */
void mt_measure_tree(mt_usage *usage, mt_process_tree *tree, mt_host_sample *sample);

/* Reading the rollups may take seconds, so first ask whether they are needed and within the budget. */
bool mt_are_rollups_due(mt_usage *usage, const mt_process_tree *tree);
void mt_read_rollups(mt_usage *usage, mt_process_tree *tree);

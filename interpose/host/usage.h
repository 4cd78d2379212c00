/* What a process tree holds, with each page counted once. docs/host-memory.md gives the method.
 *
 * The kernel's counters are free to read, but count a shared page for each process that has it. Its walk of
 * the page tables shares the page out, but takes time in proportion to the memory. So the counters give the
 * changes, and walks, as often as their budget allows, say how much is shared. */
#pragma once

#include "interpose/host/budget.h"
#include "interpose/host/tree.h"
#include "trace/records.h"

/* Start it zeroed. */
typedef struct {
    mt_budget walks, descriptors;
    int64_t walked_at, grown_at, walk_cost, descriptors_cost;
    uint64_t among_children; /* pages that forks share with one another, but no longer their parent */
    uint64_t of_outsiders;   /* under gVisor, what the sandbox's other programs hold */
    uint64_t shared_at_walk, swap_twice, shared_open;
} mt_usage;

/* For a tree that has just been refreshed. Sets the sample's own four figures, and each member's private
 * bytes. */
void mt_measure_tree(mt_usage *usage, mt_tree *tree, mt_host_sample *sample);

/* Slow: it may take seconds. Does nothing if it is not needed, or too soon. */
bool mt_is_walk_due(mt_usage *usage, const mt_tree *tree);
void mt_walk_tree(mt_usage *usage, mt_tree *tree);

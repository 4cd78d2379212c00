/* The processes of a job on this host. For one thread only. */
#pragma once

#include "base/list.h"

typedef struct {
    long pid, parent;
    bool is_forked; /* from another member, with no exec since */
    bool is_new, is_gone;
    char folder[24], name[16];
    uint64_t anonymous, shared, files, swap; /* resident or swapped, shared pages and all */

    /* For usage.c. */
    uint64_t inherited, private_bytes;
    /* For the sampler. */
    uint64_t recorded_bytes, recorded_name;
} mt_member;

typedef MT_LIST(long) mt_pid_list;

/* Start it zeroed, with its root. */
typedef struct {
    long root;
    MT_LIST(mt_member) members;
    mt_pid_list listed; /* every pid of the latest listing, in order */
    long newest_pid;
    bool has_only_sums; /* under gVisor, `anonymous` counts files and shared memory too */
} mt_process_tree;

/* The highest process above this one that has the library and is no shell, or else this one. */
long mt_find_root(void);

/* Reads each member's counters, which the kernel keeps and need not add up. Those that have gone are marked,
 * and dropped the next time. */
void mt_refresh_tree(mt_process_tree *tree);

/* Whether any process has started or ended since the last refresh. */
bool mt_has_tree_changed(const mt_process_tree *tree);

void mt_process_tree_free(mt_process_tree *tree);

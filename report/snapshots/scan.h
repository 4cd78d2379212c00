/* A snapshot has the blocks that are live at its end, and a history that may begin at any time. This finds
 * the blocks that were live at that beginning. */
#pragma once

#include "report/snapshots/snapshot.h"

typedef struct {
    uint64_t address, requested;
    uint64_t size; /* 0 if it was freed, so that only its request is known */
    uint32_t stack;
    bool is_pending;
} mt_older_block;

/* A block that the history made and the snapshot has. */
typedef struct {
    uint64_t key; /* its entry's place, plus one */
    uint64_t size, requested;
} mt_survivor;

typedef struct {
    MT_LIST(mt_older_block) older;
    mt_map survivors;
    bool has_free_stacks; /* a free has its own stack, and not its allocation's */
    bool is_incomplete;   /* the history does not lead to the snapshot's blocks */
} mt_history_scan;

/* The error is to follow the file's name. */
mt_error mt_scan_history(const mt_snapshot_device *of, mt_history_scan *scan);

static inline const mt_survivor *mt_survivor_of(const mt_history_scan *scan, uint32_t place) {
    return mt_map_find(&scan->survivors, place + UINT64_C(1), sizeof(mt_survivor));
}

void mt_history_scan_free(mt_history_scan *scan);

/* Chooses the folders that get a writable layer. */
#pragma once

#include "tools/sandbox/plan.h"

typedef struct {
    const char *path;
    int descriptor; /* opened before anything is mounted over it */
    bool has_mounts_below;
} mt_place_to_cover;

typedef MT_LIST(mt_place_to_cover) mt_places_to_cover;

/* A folder comes before those below it. */
mt_places_to_cover mt_choose_places(const mt_sandbox *sandbox);

/* Chooses the folders that get a writable layer. */
#pragma once

#include "tools/sandbox/plan.h"

typedef struct {
    const char *path;
    int descriptor; /* opened before anything is mounted over it */
    bool has_mounts_below;
} mt_layer_folder;

typedef MT_LIST(mt_layer_folder) mt_layer_folders;

/* A folder comes before those below it. */
mt_layer_folders mt_choose_layer_folders(const mt_sandbox *sandbox);

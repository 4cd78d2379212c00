/* What every part of one sandbox knows of it, in the command before it starts and in the guardian. */
#pragma once

#include "base/sandbox_mark.h"
#include "report/runs/run.h"

typedef struct {
    mt_sandbox_mark mark;
    const char *scratch; /* a folder for what the job writes, which is then thrown away */
    const char *here;    /* the folder that the job starts in */
    mt_paths writable;   /* folders to which the job really writes */
    mt_paths likely;     /* existing paths at or below which it is likely to write */
    bool is_privileged;  /* it can mount without a user namespace */
    bool has_own_network;
} mt_sandbox;

static inline bool mt_is_within(const char *path, const char *folder) {
    return mt_starts_with(path, folder) && (path[strlen(folder)] == '/' || !path[strlen(folder)]);
}

static inline bool mt_is_within_any(const char *path, const mt_paths *folders) {
    MT_EACH(folder, *folders)
        if (mt_is_within(path, *folder))
            return true;
    return false;
}

/* Guesses where a command will write. Not every folder can have a layer, and these must. A wrong guess makes
 * a write fail; it never lets one out. The paths are absolute, with no links, and exist. Free the items. */
mt_paths mt_likely_paths(char **command);

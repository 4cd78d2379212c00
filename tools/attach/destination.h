/* The folder that an attach records to. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

typedef struct {
    const char *path;
    int descriptor;
    bool is_new;
} mt_destination;

/* The name may be NULL. The writer is the process that will make the trace. Other ranks' attaches may share a
 * folder, and so may ranks that are still running. */
mt_error mt_open_destination(const char *name, bool force, pid_t writer, long rank, mt_destination *folder);

/* Gives the copy's path. */
mt_error mt_copy_trace(const char *trace, const mt_destination *folder, const char **copy);

/* Removes the folder too, if we made it and it is empty. */
void mt_close_destination(const mt_destination *folder);

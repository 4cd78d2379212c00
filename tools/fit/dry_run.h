/* One run of the user's command on the virtual GPU: in a sandbox, recorded, and stopped after some steps. */
#pragma once

#include "tools/sandbox/sandbox.h"
#include "tools/virtual_machine.h"

typedef struct {
    char **command;
    mt_virtual_machine machine;
    mt_permissions permissions;
    const char *folder;        /* an absolute path that exists */
    const char *temporary_run; /* the folder above it, if the user named none; or NULL */
    uint64_t steps, calls;     /* `calls` limits a job that does not train */
    bool keeps_stdout;         /* or else it goes to standard error */
    int status;                /* afterwards, as a shell gives it; 0 if it got through its steps */
} mt_dry_run;

mt_error mt_do_dry_run(mt_dry_run *dry_run);

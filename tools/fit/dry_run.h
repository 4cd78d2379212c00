/* One run of the user's command on the virtual GPU: in a sandbox, recorded, and stopped after some steps. */
#pragma once

#include "tools/sandbox/sandbox.h"
#include "tools/virtual_machine.h"

typedef struct {
    int status;       /* as a shell gives it; 0 if it was stopped */
    bool was_stopped; /* since it had shown enough, or its time was up */
    bool was_rising;  /* its memory, by then */
} mt_outcome;

typedef struct {
    char **command;
    mt_virtual_machine machine;
    mt_permissions permissions;
    const char *folder;        /* an absolute path that exists */
    const char *temporary_run; /* the folder above it, if the user named none; or NULL */
    uint64_t steps, calls;     /* the fewest; `calls` is for a job that does not train */
    bool has_chosen_steps;     /* so they are also the most, and the job is not steered */
    bool keeps_loops_whole;
    bool is_skewed;      /* a mixture of experts gets uneven routing */
    const char *changes; /* that the job is to make in its script, as KIND=VALUE...; or NULL */
    bool expands_segments;
    bool ends_at_oom;    /* the whole need is not wanted */
    const char *ran_out; /* where an earlier run did, for the report to say; or NULL */
    bool keeps_stdout;   /* or else it goes to standard error */
    int64_t world_size;  /* of the job that one process stands for; 0 runs the command as it is */
    mt_outcome outcome;
} mt_dry_run;

mt_error mt_do_dry_run(mt_dry_run *dry_run);

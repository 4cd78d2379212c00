/* Counts a growing trace's steps just as the report will, and cuts it after the last that is wanted. */
#pragma once

#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t finished;   /* 0 while it is in doubt what counts as a step */
    bool has_next_begun; /* until then, another optimizer may yet join the last */
    uint64_t changes;    /* allocations and frees */
    uint64_t refusals;
    bool counts_calls; /* it has not trained, so its steps are module calls */
    bool uses_gpu;
} mt_progress;

/* All zero if the trace cannot be read. */
mt_progress mt_progress_of(const char *trace);

/* For a trace that nobody is writing. On failure it is left whole, and so is one with an OOM if those are
 * kept. */
void mt_keep_steps(const char *trace, uint64_t steps, bool keeps_ooms);

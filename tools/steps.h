/* Counts a growing trace's steps just as the report will, and cuts it after the last that is wanted. */
#pragma once

#include "base/keys.h"

typedef struct {
    uint64_t finished;   /* 0 while it is in doubt what counts as a step */
    bool has_next_begun; /* until then, another optimizer may yet join the last */
    uint64_t changes;    /* allocations and frees */
    uint64_t ooms;
    bool counts_calls; /* it has not trained, so its steps are module calls */
    bool uses_gpu;
    struct mt_index *index; /* until the next look; or NULL */
} mt_progress;

/* Keeps an index of each trace that it is asked about, so that a look reads only what is new. Start it
 * zeroed. */
typedef struct {
    MT_LIST(struct mt_followed) traces;
    mt_keys paths;
} mt_follower;

/* All zero if the trace cannot be read, or is of a process that has used no GPU. */
mt_progress mt_progress_of(mt_follower *follower, const char *trace);

/* For a trace that nobody is writing. On failure it is left whole, and so is one with an OOM if those are
 * kept. */
void mt_keep_steps(mt_follower *follower, const char *trace, uint64_t steps, bool keeps_ooms);

void mt_follower_free(mt_follower *follower);

/* Wording that the text and the page share. */
#pragma once

#include "report/model/model.h"

#define MT_PREDICTION_NOTICE "A prediction from the virtual GPU, not a measurement of a real one."

/* A reason to read a GPU's figures with care. */
typedef struct {
    const char *text;
    bool is_grave;
} mt_caveat;

typedef MT_LIST(mt_caveat) mt_caveats;

/* Free the items. */
mt_caveats mt_caveats_of(const mt_report *report, const mt_gpu *gpu);

/* For a run that had earlier attempts. */
const char *mt_attempts_sentence(const mt_report *report);

/* "Peak", "At 2:forward" */
const char *mt_moment_title(const char *name);
const char *mt_title_of(const mt_gpu *gpu); /* of its moment */

/* For a GPU that has its fullest moment: "Fullest: 27.00 GiB in step 12, ...", and what that was made of. */
const char *mt_fullest_headline(const mt_report *report, const mt_gpu *gpu);
const char *mt_fullest_sentence(const mt_gpu *gpu);

/* "rank 1, GPU 1 (NVIDIA A10, 22.20 GiB)" */
const char *mt_device_words(const mt_report *report, const mt_gpu *gpu);

/* "trains all 4.43 B parameters, activations recomputed"; NULL if nothing is known. */
const char *mt_training_words(const mt_gpu *gpu);

/* "3 steps, 5431 allocations; trains ..." */
const char *mt_facts_sentence(const mt_gpu *gpu);

/* "Host RAM peak: 2.10 GiB of 64.00 GiB in setup" */
const char *mt_host_headline(const mt_report *report);

/* NULL for a run that never reached a steady state. */
const char *mt_startup_sentence(const mt_host *host);
const char *mt_cache_sentence(const mt_host *host);
const char *mt_host_tensors_sentence(const mt_host *host);

/* These two are NULL if there is nothing to say. */
const char *mt_settings_sentence(const mt_gpu *gpu);
const char *mt_differences_sentence(const mt_diff *diff);

/* The finding's text, after its rank and GPU unless those are obvious. */
const char *mt_finding_sentence(const mt_report *report, const mt_finding *finding);

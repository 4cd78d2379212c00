/* What really ran, in words, one setting at a time, so that a report can state them and a diff compare them.
 */
#pragma once

#include "report/model/model.h"

typedef struct {
    const char *name;  /* "optimizer" */
    const char *value; /* "AdamW (foreach)"; NULL if it is unknown */
    const char
        *brief; /* for a sentence that lists them; NULL if it goes without saying, or is said elsewhere */
} mt_setting;

typedef MT_LIST(mt_setting) mt_settings;

/* The same names in the same order for every GPU. Free the items. */
mt_settings mt_settings_of(const mt_gpu *gpu);

/* "weights", and so on; NULL past the last. */
extern const char *const mt_shard_names[];

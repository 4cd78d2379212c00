/* A GPU's configuration in words, one setting at a time, for a report to state and a diff to compare. */
#pragma once

#include "report/model/model.h"

typedef struct {
    const char *name;  /* "optimizer" */
    const char *value; /* "AdamW (foreach)"; NULL if it is unknown */
    const char *brief; /* for a sentence that lists the settings; NULL if this one is not worth listing */
} mt_setting;

typedef MT_LIST(mt_setting) mt_settings;

/* Gives the same names in the same order for every GPU. Free the items. */
mt_settings mt_settings_of(const mt_gpu *gpu);

/* The name of each bit of a configuration's `sharded`, and then NULL. */
extern const char *const mt_shard_names[];

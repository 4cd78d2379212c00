/* The training frameworks that a report can recognise. Each is the FRAMEWORK row of its file here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
#define FRAMEWORK(id, ...) id,
#include "base/frameworks/all.def"
    MT_FRAMEWORKS,
} mt_framework;

/* Bit n stands for framework n. */
typedef uint32_t mt_framework_set;
_Static_assert(MT_FRAMEWORKS <= 32, "a set has too few bits");

/* What a framework divides among the ranks. */
enum { MT_SHARDS_WEIGHTS = 1, MT_SHARDS_GRADIENTS = 2, MT_SHARDS_STATE = 4, MT_SHARDS_ALL = 7 };

typedef struct {
    const char *name;
    bool owns_optimizer;     /* so the user cannot swap in another, such as an 8-bit one */
    bool can_yield_to_fsdp;  /* so sharding with FSDP or ZeRO 3 instead is a cure */
    bool shards_lazily;      /* only a whole forward pass shows whether it shards */
    const char *bucket_cure; /* how to make gradients views of its buckets; NULL if there is no way */

    /* What to call it when it shards nothing, and so each rank holds the whole model. NULL if its ranks may
     * each hold a slice that leaves no sign in the trace. */
    const char *unsharded_name;
} mt_framework_row;

extern const mt_framework_row mt_frameworks[MT_FRAMEWORKS];

/* The row of the set's one framework. If it has none or several, a row of zeros. */
mt_framework_row mt_sole_framework(mt_framework_set set);

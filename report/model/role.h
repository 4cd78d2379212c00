/* What a tensor is for. Each role is a row of roles.def. */
#pragma once

#include "trace/records.h"

#include <stddef.h>

typedef enum {
#define ROLE(id, ...) id,
#include "report/model/roles.def"
    MT_ROLES,
} mt_role;

/* The traits of a role, by which findings and diffs reason about it. */
enum {
    MT_IS_WEIGHTS = 1,
    MT_IS_MODEL_STATE = 2,    /* weights, gradients and optimizer state: what can be sharded or offloaded */
    MT_FOLLOWS_TRAINABLE = 4, /* training adds it, in proportion to the trainable parameters */
    MT_FOLLOWS_BATCH = 8,     /* it is in proportion to the batch */
    MT_VARIES_BY_PHASE = 16,
    MT_NEVER_LEAKS = 32, /* it is made on first use, which over several steps would look like a leak */
};

typedef struct {
    const char *name;   /* in JSON and in tables */
    const char *words;  /* in a sentence */
    const char *colour; /* on the page, in both themes */
    int layer;          /* the page stacks roles by this, with the steadiest lowest */
    unsigned traits;
    const char *meaning; /* for the page's tooltips */
} mt_role_row;

extern const mt_role_row mt_roles[MT_ROLES];
extern const mt_role mt_role_of_label[MT_LABELS_END];

/* Whether the role has any of the traits. */
static inline bool mt_role_has(mt_role role, unsigned traits) {
    return mt_roles[role].traits & traits;
}

static inline bool mt_is_weights(mt_role role) {
    return mt_role_has(role, MT_IS_WEIGHTS);
}

static inline const char *mt_role_words(mt_role role) {
    return mt_roles[role].words;
}

/* Fills `order` with the roles by the size of their bytes; returns how many are not zero. */
size_t mt_rank_roles(const int64_t bytes[MT_ROLES], mt_role order[MT_ROLES]);

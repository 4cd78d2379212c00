/* Whether a job fits a card, and by how much. */
#pragma once

#include "report/model/model.h"

typedef struct {
    const char *name;
    int64_t capacity, context;
} mt_card;

typedef struct {
    mt_card card;
    int fits;                 /* true, false, or MT_UNKNOWN if the command failed for another reason */
    const mt_report *report;  /* of the run that finished; NULL if nothing was recorded */
    const mt_gpu *worst;      /* the GPU that needs most */
    int64_t needs, estimated; /* `estimated` is the part of the need that no allocator counted */
    const char *oom;          /* where it ran out, in words; or NULL */
    const char *failure;      /* why there is no verdict, or why the need may be too low; or NULL */
    MT_LIST(const char *) holding, tight; /* cards that hold the job with its cache, and only without it */
    MT_LIST(mt_advice) cures;             /* each would make it fit by itself */
    MT_LIST(const char *) warnings;
} mt_verdict;

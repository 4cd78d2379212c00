/* Whether a job fits a card, and by how much. */
#pragma once

#include "report/model/model.h"

typedef struct {
    const char *name;
    int64_t capacity, context;
} mt_card;

typedef MT_LIST(mt_card) mt_candidate_cards;

typedef struct {
    mt_card card;
    int fits;                /* true, false, or MT_UNKNOWN if the command failed for another reason */
    const mt_report *report; /* of the run that finished; NULL if nothing was recorded */
    const mt_gpu *worst;
    int64_t needs, estimated;             /* the second is the part that no allocator counted */
    const char *oom;                      /* where it ran out, in words; or NULL */
    const char *failure;                  /* why there is no verdict, or no whole need; or NULL */
    MT_LIST(const char *) holding, tight; /* cards that hold it with its cache, and only without */
    MT_LIST(mt_advice) cures;             /* each would make it fit by itself */
    MT_LIST(const char *) warnings;
} mt_verdict;

/* Fills in the rest from the card, `fits` and the report. Free the verdict afterwards. */
void mt_complete_verdict(mt_verdict *verdict, const mt_candidate_cards *others, int64_t gpus);
void mt_verdict_free(mt_verdict *verdict);

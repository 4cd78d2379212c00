/* Works out how much a job needs, which cards hold it, and what would make it fit. */
#pragma once

#include "report/model/verdict.h"

typedef MT_LIST(mt_card) mt_candidate_cards;

/* Fills in the rest from the card, `fits` and the report. `gpus` is how many the job was offered. */
void mt_complete_verdict(mt_verdict *verdict, const mt_candidate_cards *others, int64_t gpus);
void mt_verdict_free(mt_verdict *verdict);

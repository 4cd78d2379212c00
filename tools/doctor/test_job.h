/* Runs self_test.py, the doctor's small job, and gathers both its own account and ours. */
#pragma once

#include "report/model/model.h"
#include "tools/doctor/machine.h"

typedef struct {
    const char *python, *scratch;
    mt_cards cards;
} mt_clinic;

typedef struct {
    const char *task; /* one of self_test.py's */
    bool is_recorded;
    const char *card;  /* to run it on a virtual one */
    uint64_t capacity; /* of that */

    /* Afterwards. */
    const char *failure; /* the last that it said; NULL if it went well */
    struct json_t *facts;
    mt_report report; /* at the end of its script */
} mt_trial_run;

/* False if it failed, which is then on the checklist under that subject, if one is given. Free the run in any
 * case. */
bool mt_run_trial(const mt_clinic *clinic, const char *subject, mt_trial_run *run);
void mt_trial_run_free(mt_trial_run *run);

/* What the job said of itself: MT_UNKNOWN or NULL if it did not. */
int64_t mt_number_fact(const mt_trial_run *run, const char *name);
const char *mt_text_fact(const mt_trial_run *run, const char *name);

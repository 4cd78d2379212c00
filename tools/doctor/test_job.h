/* Runs self_test.py, the doctor's small job, and gathers both its own account and ours. */
#pragma once

#include "report/model/model.h"
#include "tools/doctor/machine.h"

typedef struct {
    const char *python, *scratch;
    mt_found_gpus cards;
} mt_test_setup;

typedef struct {
    const char *task; /* one of self_test.py's */
    bool is_recorded;
    const char *card;  /* the virtual card to run on, or NULL */
    uint64_t capacity; /* of that card */

    /* Set by mt_run_test_job. */
    const char *failure; /* how it ended and its last line; NULL if it went well */
    struct json_t *facts;
    mt_report report; /* at the end of its script */
} mt_test_job;

/* False if it failed, which is then on the checklist under that subject, if one is given. Free the run in any
 * case. */
bool mt_run_test_job(const mt_test_setup *setup, const char *subject, mt_test_job *run);
void mt_test_job_free(mt_test_job *run);

/* What the job said of itself: MT_UNKNOWN or NULL if it did not. */
int64_t mt_number_fact(const mt_test_job *run, const char *name);
const char *mt_text_fact(const mt_test_job *run, const char *name);

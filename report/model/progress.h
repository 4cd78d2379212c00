/* How far a job on the virtual GPU had got, and where it was heading. `fit` judges by these. */
#pragma once

#include "report/model/moment.h"

typedef MT_LIST(const char *) mt_sentences;

/* What the job said of itself. vgpu/python/memtrace_vgpu/fit/ writes it into the trace. */
typedef struct {
    mt_sentences awaits;  /* on what must run before there can be a yes */
    mt_sentences ran;     /* phrases */
    mt_sentences untried; /* sentences */
    mt_sentences applied,
        lacks;            /* the kinds of a plan's changes that were made; and packages that others need */
    const char *ran_out;  /* where an earlier run with the card's real limit failed, or NULL */
    int64_t left, tokens; /* of a trainer's steps and of generate(); MT_UNKNOWN if none is running */
    int64_t skipped;      /* steps that were left out; MT_UNKNOWN if they have no end */
    int64_t hollow;       /* the most bytes of CPU tensors that it left unwritten, and so took no RAM for */
    bool is_lone_rank, has_stages; /* it stood for all ranks; it sent to one of them */
    bool lingers;                  /* more may come that is worth a wait */
    bool has_evaluated, has_saved, was_shortened;
    bool routes; /* tokens to experts, by a guess */
} mt_job_status;

typedef struct {
    int64_t rate;       /* in bytes a step; 0 if memory is level */
    int64_t floor_rate; /* the same, for the least that any phase needs */
    int64_t top;        /* the peak that rises at that rate */
    bool is_sure;       /* it rose over enough steps to be extended */
} mt_rise;

static inline void mt_job_status_free(mt_job_status *status) {
    free((void *)status->awaits.items);
    free((void *)status->ran.items);
    free((void *)status->untried.items);
    free((void *)status->applied.items);
    free((void *)status->lacks.items);
    *status = (mt_job_status){0};
}

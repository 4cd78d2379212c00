/* What a job under `fit` said of itself: what has run, and what has not. vgpu/python/memtrace_vgpu/fit/ writes
 * it into the trace. */
#pragma once

#include "report/model/model.h"
#include "trace/reader.h"

typedef struct {
    mt_sentences awaits;  /* on what must run before there can be a yes */
    mt_sentences ran;     /* phrases */
    mt_sentences untried; /* sentences */
    const char *ran_out;  /* where an earlier run with the card's real limit failed, or NULL */
    int64_t left, tokens; /* of a trainer's steps and of generate(); MT_UNKNOWN if none is running */
    int64_t skipped;      /* steps that were left out; MT_UNKNOWN if they have no end */
    bool lingers;         /* more may come that is worth a wait */
    bool has_evaluated, has_saved, was_shortened, routes;
} mt_status;

/* The latest. */
mt_status mt_status_of(const mt_reader *reader);
void mt_status_free(mt_status *status);

/* Whether a figure rises from step to step. The steps are cut into four stretches, and what counts is the
 * floor of each: a warm-up lifts only the first, one large step none, and a full queue no more. */
#pragma once

#include "report/index/host_log.h"

enum { MT_STRETCHES = 4 };

typedef struct {
    const mt_step_end *ends; /* the first begins the first stretch */
    size_t count;
} mt_steps;

/* Those of a rank's steps that lie between two times, after its warm-up. False if there are too few. */
bool mt_steps_between(const mt_host_log *rank, uint64_t from, uint64_t to, uint64_t fewest, mt_steps *steps);

/* Where a stretch begins; MT_STRETCHES gives the end of the last. */
const mt_step_end *mt_stretch_start(const mt_steps *steps, size_t stretch);

/* The step, with its fraction, that was under way; the first or the last outside them. */
double mt_step_at(const mt_steps *steps, uint64_t time);

typedef struct {
    int64_t floors[MT_STRETCHES];
    uint64_t delays[MT_STRETCHES]; /* from the start of each stretch to the first time that counts in it */
    bool may_lag;                  /* its figure is measured only now and then, and so rises unevenly */
} mt_trend;

/* Has each stretch begin at its first sample. The sample before it may be several steps old on a busy
 * machine, and would make a steady rise look uneven. Call it before anything is added. */
void mt_align_trend(mt_trend *trend, const mt_series *samples, const mt_steps *steps);

/* Adds a series's floors, or with a sign of -1 takes them away. Start it zeroed. */
void mt_add_to_trend(mt_trend *trend, const mt_series *series, const mt_steps *steps, int sign);

/* The bytes for each step, if it rises steadily and by at least that much in all; otherwise 0. */
int64_t mt_steady_rise(const mt_trend *trend, const mt_steps *steps, int64_t least);

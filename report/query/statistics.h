/* What each context's tensors do over the whole run, and each shape's size. */
#pragma once

#include "report/query/query.h"

/* Requests in a row, each for more than the last. */
typedef struct {
    uint64_t count, first_born, last_born;
    int64_t first_elements, last_elements;
} mt_ascent;

/* How many requests there are in each step that has any. */
typedef struct {
    uint64_t step, count;   /* the latest, which may not be over */
    uint64_t last_count;    /* in the step before that */
    uint64_t longest_pause; /* in steps, from one such step to the next */
    uint64_t rises, rise;   /* how often the count has risen by the same number, with no other change since */
    uint64_t first_rise, last_rise; /* their steps */
} mt_tally;

typedef struct {
    mt_ascent latest, highest;
    mt_tally tally;
    uint64_t first_born;
    uint64_t most_steps_alive; /* in steps, of those that died before the query's end_at */
    uint8_t phase_plus_one;    /* of its latest allocation outside a gap */
    bool makes_batches;        /* one was made in a data phase */
    bool has_died;             /* one was freed */
    bool is_consumed;          /* one died in a backward pass */
    bool is_collected_late;    /* one outlived its step, and then the garbage collector freed it */
} mt_site_statistics;

typedef struct mt_statistics {
    mt_site_statistics *sites; /* by context */
    int64_t *elements;         /* by shape; 0 if it is unknown */
    uint8_t *widths;           /* by shape: the bytes of an element, or 0 */
    bool *batch_stacks;        /* by Python stack: it allocates in data phases */
    struct mt_kv_caches *kv_caches;
} mt_statistics;

/* The first call goes through all of the device's rows. */
const mt_statistics *mt_statistics_of(mt_query *query);

/* NULL is allowed. */
void mt_statistics_free(mt_statistics *statistics);

/* When a search is worth its time: at the first steps, when memory has risen, near a peak, after an OOM and
 * at exit. After a first allowance, searches take 1% of the job's time. Thread-safe. */
#pragma once

#include "interpose/sources/torch/holders/search.h"

typedef enum {
    MT_AT_CALL,
    MT_AT_BACKWARD,
    MT_AT_UPDATE,
    MT_AT_HIGH_WATER,
    MT_AT_FAILURE,
    MT_AT_EXIT,
    MT_OCCASIONS
} mt_occasion;

/* The bytes in tensors. */
typedef struct {
    uint64_t on_gpus, on_host;
} mt_levels;

/* For the first three occasions, each time that they come, and under any lock. Whether to search. */
bool mt_is_search_due(mt_occasion occasion, mt_levels levels);

/* For each allocation outside setup and backward, with its device's total. Whether to search. */
bool mt_is_near_peak(uint64_t allocated);

/* The calling thread builds graphs, which other threads' searches must then leave alone. */
void mt_note_training_thread(void);

/* Fills in what the schedule knows of a request. False if searches are off, or the budget is spent. */
bool mt_plan_search(mt_occasion occasion, mt_levels levels, mt_search_request *request);
void mt_account_for_search(mt_levels levels, mt_search_result result);

/* For a new trace. */
void mt_renew_search_schedule(void);

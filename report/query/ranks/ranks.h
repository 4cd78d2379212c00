/* Compares a job's GPUs with one another, and finds which ranks a run lacks. */
#pragma once

#include "report/model/model.h"
#include "trace/reader.h"

/* Sorts them, and fills in the report's lead and all else that is said of them together. */
void mt_compare_ranks(mt_report *report);

/* A context on another rank's GPU, with a stray tensor or two, is no share of the work. */
bool mt_is_stray(const mt_report *report, const mt_gpu *gpu);

/* What one trace says of the job's ranks. */
typedef struct {
    int64_t rank, world_size;
    const char *chosen_ranks; /* the list given to --ranks, or "all" */
    bool is_worker, is_attached;
    bool tells_of_removal; /* of workers' traces, for the size limit */
} mt_roll_entry;

typedef MT_LIST(mt_roll_entry) mt_roll;

mt_roll_entry mt_roll_entry_of(const mt_reader *reader);

/* Sets the world size, and what is missing. */
void mt_call_roll(const mt_roll *roll, mt_coverage *coverage);

/* The events of a random job that is shaped like training, with its own account of them. */
#pragma once

#include "trace/records.h"

#include <stddef.h>

typedef enum {
    PLAIN_LOOP,
    MICRO_BATCHES,
    TWO_OPTIMIZERS,
    CLOSURE,
    UPDATE_IN_BACKWARD,
    NO_OPTIMIZER,
    INFERENCE,
    NO_STEPS,
    JOB_STYLES,
} job_style;

enum { MOST_BLOCKS = 4096, MOST_OOMS = 64 };

typedef struct {
    job_style style;
    uint64_t steps, longest_phase; /* the second in allocations */
    void (*sink)(const mt_record *record);

    uint64_t allocations, allocated, peak, reserved;
    uint64_t oom_steps[MOST_OOMS];
    size_t ooms;

    uint64_t step, time, next_address;
    struct {
        uint64_t address, size;
    } blocks[MOST_BLOCKS];
    size_t count;
} made_up_job;

/* Set the first four fields, and leave the rest zero. */
void run_made_up_job(made_up_job *job);

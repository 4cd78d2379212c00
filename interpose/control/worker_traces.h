/* Bounds the room that workers' traces take, since a job may start any number of workers.
 *
 * A worker's trace has a worth in its header, which rises with the peak of its tensors. When the traces of a
 * host's ended workers pass the size limit together, the next worker to start removes those of least worth,
 * oldest first. A process that a traced one has started counts as a worker too, until it trains or uses a
 * GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool is_expendable; /* its own trace may be removed once it has ended */
    bool has_removed;
} mt_admission;

/* For a process that is about to start a trace with no GPU. The folder may be NULL. */
mt_admission mt_admit_process(const char *folder, bool is_worker);

/* These need an entered guard. The first is for a trace that has just been started. */
void mt_record_admission(mt_admission admission);
void mt_bound_ended_workers(const char *folder); /* for a rank's end, after which no worker will start */

/* Exempts this process's trace from removal, once the process turns out to be a rank. */
void mt_keep_own_trace(void);

/* A thread that samples the job's memory on this host, ten times a second and on request, within a budget.
 * Each rank has one, and whichever holds a lock samples for them all; the rest only show that they are alive.
 * It is not NVML's thread, since hooks wait for that one and reading smaps_rollup may take seconds. */
#pragma once

/* Needs an entered guard. */
void mt_start_host_sampler(void);

/* Waits a little for a last sample. */
void mt_stop_host_sampler(void);

/* Does not wait. */
void mt_ask_for_host_sample(void);

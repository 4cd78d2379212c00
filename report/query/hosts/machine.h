/* The logs of all the processes on one host, on one time axis. */
#pragma once

#include "report/index/index.h"
#include "report/model/finding.h"
#include "report/model/host.h"

/* A sampled process, whichever ranks sampled it in turn. */
typedef struct {
    mt_process_log log;
    uint64_t seen_at, seen_until;
    mt_host_log *own;        /* its trace's, if it has one */
    const mt_host_log *rank; /* its own or its nearest ancestor's that is no worker's; NULL for a launcher */
    int64_t unexplained_growth;
} mt_machine_process;

typedef struct {
    const char *hostname;
    mt_host_logs logs;
    MT_LIST(mt_machine_process) processes;
    MT_LIST(mt_host_figures) course; /* at each sample that was kept */
} mt_machine;

typedef MT_LIST(mt_machine) mt_machines;

/* Those that have samples. Gives each worker its parent's rank. The logs must outlast them. */
mt_machines mt_gather_machines(const mt_host_logs *logs);
void mt_machines_free(mt_machines *machines);

/* From the logs of one host's ranks. */
mt_host_figures mt_host_figures_at(const mt_host_logs *ranks, uint64_t time);

/* The highest from the last sample by `from` up to `to`; the first sample, if that is later still. */
const mt_host_figures *mt_highest_between(const mt_machine *machine, uint64_t from, uint64_t to);

/* The latest with that pid to begin by then, or NULL. */
mt_host_log *mt_log_of(const mt_machine *machine, int64_t pid, uint64_t time);

/* The log of the rank that a process is or works for. */
const mt_host_log *mt_rank_of(const mt_machine *machine, const mt_host_log *log);

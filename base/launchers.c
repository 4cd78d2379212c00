#include "base/launchers.h"

#include "base/hash.h"
#include "base/process.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first row whose rank is set counts. Tasks of an mpirun inside a Slurm job inherit that job's
 * SLURM_PROCID, so mpirun comes first if its `sign` variable is set. */
static const struct {
    const char *rank, *world_size;
    mt_rank_kind kind;
    const char *sign;
} launchers[] = {
    {"RANK", "WORLD_SIZE", MT_GLOBAL_RANK, NULL},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", MT_TASK_RANK, "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", MT_TASK_RANK, "MPI_LOCALRANKID"},
    {"SLURM_PROCID", "SLURM_NTASKS", MT_TASK_RANK, NULL},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", MT_TASK_RANK, NULL},
    {"LOCAL_RANK", "WORLD_SIZE", MT_LOCAL_RANK, NULL},
};

long mt_count_in(char *const *environment, const char *variable) {
    size_t length = strlen(variable);
    for (; environment && *environment; environment++) {
        if (strncmp(*environment, variable, length) != 0 || (*environment)[length] != '=')
            continue;
        char *text = *environment + length + 1, *end;
        long value = strtol(text, &end, 10);
        return value >= 0 && value <= INT_MAX && end != text && *end == '\0' ? value : -1;
    }
    return -1;
}

/* The script of sbatch and the shells of salloc and srun --pty are task 0, and are told how many tasks the
 * allocation has, though no other runs the command. */
static mt_rank_info slurm_rank(char *const *environment, mt_rank_info given) {
    bool has_step =
        mt_count_in(environment, "SLURM_STEP_ID") >= 0 || mt_count_in(environment, "SLURM_STEPID") >= 0;
    long tasks = mt_count_in(environment, "SLURM_STEP_NUM_TASKS");
    if (given.rank == 0 && !has_step && mt_count_in(environment, "SLURM_JOB_ID") >= 0)
        return (mt_rank_info){MT_NO_RANK, -1, -1};
    if (given.rank == 0 && (!has_step || mt_count_in(environment, "SLURM_PTY_PORT") >= 0))
        given.world_size = -1; /* If other tasks do run, their own traces give the size. */
    else if (tasks > 0)
        given.world_size = tasks;
    return given;
}

static mt_rank_info first_rank_in(char *const *environment) {
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        mt_rank_info given = {launchers[i].kind, mt_count_in(environment, launchers[i].rank),
                              mt_count_in(environment, launchers[i].world_size)};
        if (given.rank >= 0 && strcmp(launchers[i].rank, "SLURM_PROCID") == 0)
            given = slurm_rank(environment, given);
        if (given.rank >= 0 && (!launchers[i].sign || mt_count_in(environment, launchers[i].sign) >= 0))
            return given;
    }
    return (mt_rank_info){MT_NO_RANK, -1, -1};
}

/* Lightning starts a process for each GPU, with LOCAL_RANK, NODE_RANK and WORLD_SIZE, and passes on the rank
 * that the pod or the task was given. That one numbers the node, and not the process. */
static bool is_of_node(char *const *environment, mt_rank_info given, long local_rank) {
    return given.kind == MT_LOCAL_RANK || given.rank < local_rank ||
           given.rank == mt_count_in(environment, "NODE_RANK") ||
           (given.kind == MT_TASK_RANK && given.rank == 0 && given.world_size <= 1);
}

static long local_rank_at_start(long pid) {
    char **environment = mt_first_environment(pid);
    long rank = mt_count_in(environment, "LOCAL_RANK");
    free((void *)environment);
    return rank;
}

/* No variable says how many ranks a node has, but all of them are started before any uses a GPU: by the
 * first, which only then sets its own LOCAL_RANK, or by a launcher above them. */
static long count_ranks_on_node(long pid, long local_rank) {
    static _Atomic long own_count; /* A forked worker inherits its parent's count. */
    if (pid == getpid() && own_count > local_rank)
        return own_count;
    mt_process_facts facts;
    long launcher = pid;
    while (local_rank_at_start(launcher) >= 0 && mt_read_process(launcher, &facts))
        launcher = facts.parent;
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        long other = strtol(entry->d_name, NULL, 10);
        long rank = other > 0 && mt_read_process(other, &facts) && facts.parent == launcher
                        ? local_rank_at_start(other)
                        : -1;
        local_rank = rank > local_rank ? rank : local_rank;
    }
    if (listing)
        closedir(listing);
    if (pid == getpid())
        own_count = local_rank + 1;
    return local_rank + 1;
}

mt_rank_info mt_launcher_rank(long pid, char *const *environment) {
    mt_rank_info given = first_rank_in(environment);
    long local_rank = mt_count_in(environment, "LOCAL_RANK"), node = mt_count_in(environment, "NODE_RANK");
    if (local_rank < 0 || !is_of_node(environment, given, local_rank))
        return given;
    long on_node = mt_count_in(environment, "LOCAL_WORLD_SIZE"),
         world_size = mt_count_in(environment, "WORLD_SIZE");
    if (node > 0 && on_node <= 0)
        on_node = count_ranks_on_node(pid, local_rank);
    long rank = (node > 0 ? node * on_node : 0) + local_rank;
    if (world_size > 0 && rank >= world_size)
        return (mt_rank_info){given.kind, given.rank, -1}; /* The variables contradict one another. */
    if (rank != given.rank || world_size > given.world_size)
        given = (mt_rank_info){MT_LOCAL_RANK, rank, world_size};
    return given;
}

static bool name_by_digest(char *name, const char *launcher, const char *text, size_t length) {
    snprintf(name, MT_JOB_NAME_SIZE, "%s-%08x", launcher, (unsigned)XXH3_64bits(text, length));
    return true;
}

bool mt_launcher_job(char name[MT_JOB_NAME_SIZE]) {
    /* Open MPI 4 sets the first variable, to a random value, and Open MPI 5 the second. */
    const char *mpi = getenv("OMPI_MCA_orte_precondition_transports");
    mpi = mpi ? mpi : getenv("PMIX_NAMESPACE");
    if (mpi && mt_count_in(environ, "OMPI_COMM_WORLD_SIZE") > 1)
        return name_by_digest(name, "mpi", mpi, strlen(mpi));

    long job = mt_count_in(environ, "SLURM_JOB_ID"), step = mt_count_in(environ, "SLURM_STEP_ID");
    if (job >= 0 && step >= 0 && mt_count_in(environ, "SLURM_STEP_NUM_TASKS") > 1) {
        snprintf(name, MT_JOB_NAME_SIZE, "slurm-%ld.%ld", job, step);
        return true;
    }

    /* Each start of torchrun has a randomly named folder, with one below for each attempt and rank. */
    const char *log = getenv("TORCHELASTIC_ERROR_FILE"), *attempt = log ? strstr(log, "/attempt_") : NULL;
    return attempt && mt_count_in(environ, "WORLD_SIZE") > 1 &&
           name_by_digest(name, "torchrun", log, (size_t)(attempt - log));
}

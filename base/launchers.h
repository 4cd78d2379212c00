/* What launchers tell a process, through its environment, about its rank in a job. */
#pragma once

#include <stdbool.h>

/* Set by `memtrace vgpu` and `memtrace fit`: the card that the virtual GPU imitates. */
#define VGPU_CARD_VARIABLE "MEMTRACE_VGPU"

typedef enum {
    MT_NO_RANK,
    MT_GLOBAL_RANK, /* given to the very process that trains */
    MT_TASK_RANK,   /* a scheduler's task, which may start processes of its own */
    MT_LOCAL_RANK,  /* made from its number within its node */
} mt_rank_kind;

typedef struct {
    mt_rank_kind kind;
    long rank, world_size; /* -1 if unknown */
} mt_rank_info;

/* A variable's whole number, or -1. The environment is a list like `environ`, or NULL. */
long mt_count_in(char *const *environment, const char *variable);

/* The rank of a process on this host, from its environment. */
mt_rank_info mt_launcher_rank(long pid, char *const *environment);

/* A name that this process shares with the other tasks of its job, and with no other job. False for a lone
 * task, or where the launcher gives none. */
enum { MT_JOB_NAME_SIZE = 48 };
bool mt_launcher_job(char name[MT_JOB_NAME_SIZE]);

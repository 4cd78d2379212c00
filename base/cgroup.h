/* A process's memory cgroup, of version 1 or 2, with the machine standing in where it has none. */
#pragma once

#include "base/host_sample.h"

#include <limits.h>
#include <stdbool.h>

#define MT_CGROUP_VARIABLE "MEMTRACE_CGROUP"

typedef struct {
    char own[PATH_MAX];      /* the folder whose counter rises when the process is killed, or "" */
    char limiting[PATH_MAX]; /* that, or the one above it with the lowest limit */
} mt_cgroup;

/* From a folder like /proc/self, unless the variable names the cgroup's. */
void mt_find_cgroup(const char *process, mt_cgroup *cgroup);

/* Fills in all that a sample says of the cgroup and the machine. */
void mt_sample_cgroup(const mt_cgroup *cgroup, mt_host_sample *sample);

/* These take a cgroup's own folder. The inode tells it from a later one of that name; 0 if it is gone. */
uint64_t mt_cgroup_inode(const char *folder);
uint64_t mt_oom_kills(const char *folder);

/* Whether a folder has a memory cgroup's statistics or limit. */
bool mt_is_memory_cgroup(const char *folder);

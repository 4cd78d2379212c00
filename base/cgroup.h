/* A process's memory cgroup, of version 1 or 2, with the machine standing in where it has none. */
#pragma once

#include "base/host_sample.h"

#include <limits.h>
#include <stdbool.h>

#define MT_CGROUP_VARIABLE "MEMTRACE_CGROUP"

typedef struct {
    char own[PATH_MAX];      /* the folder whose counter rises when the process is killed, or "" */
    char limiting[PATH_MAX]; /* the same folder, or the parent with the lowest limit */
} mt_cgroup;

/* `process` is a folder like /proc/self. MEMTRACE_CGROUP overrides what is found there. */
void mt_find_cgroup(const char *process, mt_cgroup *cgroup);

/* Fills in all that a sample says of the cgroup and the machine. */
void mt_sample_cgroup(const mt_cgroup *cgroup, mt_host_sample *sample);

/* Both take a cgroup's `own` folder. The inode tells it from a later cgroup of that name; 0 if it is gone. */
uint64_t mt_cgroup_inode(const char *folder);
uint64_t mt_oom_kills(const char *folder);

/* Whether a folder has a memory cgroup's statistics or limit. */
bool mt_is_memory_cgroup(const char *folder);

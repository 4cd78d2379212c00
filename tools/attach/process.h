/* What /proc says of another process. Text is interned. */
#pragma once

#include "base/keys.h"
#include "base/process.h"
#include "base/text.h"

#include <sys/types.h>

typedef struct {
    uint64_t start, end, offset;
    bool is_executable;
    const char *path; /* "" if it has none */
} mt_mapping;

typedef MT_LIST(mt_mapping) mt_mappings;
typedef MT_LIST(pid_t) mt_pids;

/* A line of /proc/PID/status, after its name; "" if there is none. */
const char *mt_status_of(pid_t pid, const char *name);

pid_t mt_parent_of(pid_t pid);
bool mt_descends_from(pid_t pid, pid_t ancestor);

/* With spaces between its words. */
const char *mt_command_of(pid_t pid);

/* The numbers in a folder such as /proc, lowest first. Free the items. */
mt_pids mt_pids_in(const char *folder);

/* False with errno set on failure. Free the items. */
bool mt_read_mappings(pid_t pid, mt_mappings *mappings);

/* These give NULL if there is none. */
const mt_mapping *mt_mapping_at(const mt_mappings *mappings, uint64_t address);
const mt_mapping *mt_mapping_named(const mt_mappings *mappings, const char *part_of_path);

#include "interpose/runtime/host_settings.h"

#include "base/cgroup.h"
#include "interpose/runtime/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SWITCH_VARIABLE "MEMTRACE_HOST"
#define THRESHOLD_VARIABLE "MEMTRACE_HOST_THRESHOLD"

/* Smaller tensors are mostly scalars that operators wrap, several for each kernel. */
enum { DEFAULT_THRESHOLD = 1024 };

size_t mt_smallest_host_tensor = SIZE_MAX;
static bool is_threshold_wrong;

bool mt_records_host(void) {
    return mt_smallest_host_tensor != SIZE_MAX;
}

void mt_read_host_settings(void) {
    const char *choice = getenv(SWITCH_VARIABLE), *threshold = getenv(THRESHOLD_VARIABLE);
    if (choice && strcmp(choice, "0") == 0)
        return;
    mt_smallest_host_tensor = DEFAULT_THRESHOLD;
    if (!threshold || !*threshold)
        return;
    char *end;
    unsigned long long bytes = strtoull(threshold, &end, 10);
    is_threshold_wrong = !isdigit((unsigned char)*threshold) || *end || bytes >= SIZE_MAX;
    if (!is_threshold_wrong)
        mt_smallest_host_tensor = bytes ? bytes : 1;
}

void mt_check_host_settings(void) {
    if (is_threshold_wrong)
        mt_say(THRESHOLD_VARIABLE " is not a number of bytes, so it is taken as %d. Give one such as 65536.",
               DEFAULT_THRESHOLD);
    const char *cgroup = getenv(MT_CGROUP_VARIABLE);
    if (cgroup && *cgroup && !mt_is_memory_cgroup(cgroup))
        mt_say(MT_CGROUP_VARIABLE
               " names a folder with no memory.stat or limit, so it is ignored. Name the job's memory "
               "cgroup, or unset it.");
}

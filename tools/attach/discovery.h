/* Finds the process that the user means. */
#pragma once

#include "base/text.h"

#include <stdint.h>
#include <sys/types.h>

/* The job is any of the process's ancestors, or itself; 0 for any. */
mt_error mt_find_rank(int64_t rank, pid_t job, pid_t *pid);

/* Checks a pid. A wrapper's pid is replaced by that of the one process below it that uses a GPU. */
mt_error mt_settle_pid(pid_t *pid);

/* Watches a dry run's traces, and ends all its processes once it has shown enough. */
#pragma once

#include "tools/fit/dry_run.h"

#include <sys/types.h>

#define MT_INTERRUPTED "interrupted, so there is no verdict."

/* Before the command starts: orphans then become this process's, and Ctrl-C is only noted. */
void mt_prepare_to_supervise(void);

/* Sets the outcome. The sandbox's guardian, which is one of the orphans, is left to clear up, and waited for.
 */
mt_error mt_supervise(mt_dry_run *dry_run, pid_t child, pid_t guardian);

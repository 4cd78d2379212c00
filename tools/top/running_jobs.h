#pragma once

#include "base/text.h"

/* The run that this user's one job on this host is recording to. It reads /proc, and disturbs no process. If
 * there are several, they are listed on standard error. */
mt_error mt_find_running_job(const char **run);

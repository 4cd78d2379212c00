/* Tells the user of writes that were refused or will not be kept, unless they are only litter: caches and
 * temporary files. */
#pragma once

#include "tools/sandbox/plan.h"

/* The path is absolute. */
void mt_report_refusal(const mt_sandbox *sandbox, const char *path);

/* Most jobs manage without a cache that they cannot write, so this is only for a command that failed. */
void mt_report_refused_litter(void);

void mt_report_discards(const mt_sandbox *sandbox, int ram_store);

/* Where there is no mount namespace, as in most containers, Landlock refuses the job's writes. */
#pragma once

#include "tools/sandbox/plan.h"

bool mt_has_landlock(void);

/* The job may still write to its streams, to devices, and to the scratch folder, which becomes its TMPDIR. */
bool mt_refuse_writes(const mt_sandbox *sandbox);

/* Finds what the job changed in the layers, so that the user hears that it is not kept. */
#pragma once

#include "tools/sandbox/plan.h"

/* A cache or a temporary file, which nobody will miss. */
bool mt_is_litter(const mt_sandbox *sandbox, const char *path);

void mt_report_discards(const mt_sandbox *sandbox, int ram_store);

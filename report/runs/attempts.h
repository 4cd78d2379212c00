/* When torchrun restarts a job, every attempt writes its traces to the one folder. */
#pragma once

#include "report/runs/run.h"

/* Removes the traces of all but the last attempt from the list. Returns how many attempts came before it. */
int64_t mt_keep_last_attempt(mt_paths *traces);

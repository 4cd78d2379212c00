/* Tells the job where its writes are real, so that it puts no hollow download there.
 * vgpu/python/memtrace_vgpu/fit/downloads.py reads it. */
#pragma once

#include "tools/sandbox/sandbox.h"

/* Changes this process's environment. Call it before entering the sandbox. */
void mt_name_kept_folders(const mt_permissions *permissions);

/* Finds the CUPTI that the job uses, or would. */
#pragma once

#include <stdbool.h>

/* Gives a handle for dlsym, which may be RTLD_NEXT. With a path, only that file is tried. */
bool mt_find_cupti(const char *path, void **handle);

/* Whether the calling thread is inside CUPTI, which may then hold its own locks. */
bool mt_is_called_by_cupti(void);

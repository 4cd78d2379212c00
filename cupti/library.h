/* Finds the CUPTI that the job uses, or would. */
#pragma once

#include <stdbool.h>

/* Gives a handle for dlsym, which may be RTLD_NEXT, or NULL. With a path, only that file is tried. */
void *mt_find_cupti(const char *path);

/* CUPTI 13.2 overflows the stack, in any call, if it cannot start. So from release 13 on it must not be
 * called without a driver of its own major release. Give any function of the library. */
bool mt_is_driver_new_enough(const void *in_cupti);

/* Whether the calling thread is inside CUPTI, which may then hold its own locks. */
bool mt_is_called_by_cupti(void);

/* For the Python API, in a process that was recording already. */
#pragma once

#include "base/text.h"

/* The command's first argument, which is not for users. A trace, a bookmark and a new file follow. */
#define MT_EXCERPT_SWITCH "--excerpt"

mt_error mt_make_excerpt(const char *source, const char *bookmark, const char *path);

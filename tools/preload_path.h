#pragma once

#include "base/text.h"

/* Prints what to put in LD_PRELOAD. The loader splits that at spaces and colons, so for a library whose path
 * has one it is a link, made now. */
mt_error mt_print_preload_path(void);

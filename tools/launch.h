/* Starting the user's command with our libraries in it. */
#pragma once

#include "base/text.h"

#define MT_LIBRARY_NAME "libmemtrace.so"

typedef enum { MT_BEFORE_OTHERS, MT_AFTER_OTHERS } mt_path_order;

const char *mt_own_path(void);

/* The absolute path of a file or folder under the lib folder beside this program's own. */
const char *mt_library_path(const char *name);

/* The same, for a file that must be there. */
mt_error mt_find_library(const char *name, const char **path);

/* Adds an entry to a variable that lists paths. */
void mt_extend_path(const char *variable, const char *entry, mt_path_order order);

/* Adds one of our libraries, named as for mt_library_path, to LD_PRELOAD. */
mt_error mt_preload(const char *name, mt_path_order order);

/* Replaces this process, so that streams, signals and the exit status need no passing on. If the
 * command cannot run, says why and exits as a shell would, with 126 or 127. */
_Noreturn void mt_exec_command(char **command);

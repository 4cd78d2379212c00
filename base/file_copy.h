#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Copies a regular file to a new one, with the mode and times in `status`. Each path is looked up from its
 * folder, as by openat. False with errno set on failure, which may leave a partial copy. */
bool mt_copy_file(int from_folder, const char *from, int to_folder, const char *to,
                  const struct stat *status);

/* A file that the user named. What was there stays until the new one is whole. */
#pragma once

#include "base/text.h"

#include <stdbool.h>
#include <stdio.h>

typedef mt_error mt_file_writer(FILE *out, void *argument);

/* "-" is standard output. */
bool mt_is_standard_output(const char *path);

/* Finds what can be found before the work is done. */
mt_error mt_check_output(const char *path);

mt_error mt_write_output(const char *path, mt_file_writer *write, void *argument);

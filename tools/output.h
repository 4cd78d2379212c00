/* A file that the user named. What was there stays until the new one is whole. */
#pragma once

#include "base/text.h"

#include <stdbool.h>
#include <stdio.h>

typedef mt_error mt_file_writer(FILE *out, void *argument);

/* "-" is standard output. */
bool mt_is_standard_output(const char *path);

/* Checks that the file can be written, before the work is done. */
mt_error mt_check_output(const char *path);

mt_error mt_write_output(const char *path, mt_file_writer *write, void *argument);

/* What run, fit and attach say of the folder to record to. The first gives errno as the cause. */
mt_error mt_cannot_record_to(const char *folder);

/* Removes an earlier run's trace from that folder, which takes --force. */
mt_error mt_remove_old_trace(const char *trace, const char *folder, bool force);

/* TMPDIR, or else /tmp. */
const char *mt_temporary_folder(void);

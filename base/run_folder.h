/* How a job's processes agree on one folder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MT_OUTPUT_VARIABLE "MEMTRACE_OUTPUT"
#define MT_FIT_VARIABLE "MEMTRACE_FIT"     /* set in the job that `fit` runs */
#define MT_QUIET_VARIABLE "MEMTRACE_QUIET" /* 1: the job does not name the folder */

/* memtrace-DATE-TIME-PID */
void mt_fresh_run_name(char *name, size_t size);

/* The same, unless a launcher started this process as one of several tasks: those all get one name. */
void mt_default_run_name(char *name, size_t size);

/* Allocates; NULL with errno set on failure. The path need not exist. */
char *mt_absolute_path(const char *path);

/* Like mkdir -p, and says whether this call made the last one. False with errno set on failure. */
bool mt_make_folders(const char *path, bool *is_new);

/* Makes a folder that only this user can enter. False if anyone else has made it first. */
bool mt_make_private_folder(const char *folder);

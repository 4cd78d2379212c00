/* A run on disk: a folder with one trace for each process. */
#pragma once

#include "base/keys.h"
#include "base/text.h"
#include "trace/reader.h"

typedef MT_LIST(const char *) mt_paths;

/* The traces in a folder, in order of name. False with errno set if it cannot be read. */
bool mt_traces_in(const char *folder, mt_paths *traces);

/* The same for a RUN as the user gave it, which may also be one trace. Finding none is an error. */
mt_error mt_find_traces(const char *run, mt_paths *traces);

/* From the run's notes: the exit status of the command that memtrace started, or 0 if it is not known to have
 * failed; and the cause and cure if it started a program without memtrace, or NULL. */
int64_t mt_failure_of_command(const char *run);
mt_error mt_explain_lost_preload(const char *run);

/* 0 if it cannot be read. */
uint64_t mt_file_size(const char *path);

/* NULL for MT_READ_OK. */
mt_error mt_read_error(const char *path, mt_read_status status);

/* A string of the trace's, interned; NULL for id 0. */
const char *mt_text_of(const mt_reader *reader, uint64_t string);

int64_t mt_number_property(const mt_reader *reader, const char *key, int64_t fallback);

bool mt_is_from_this_host(const mt_reader *reader);

/* A forked or spawned process that never trained. */
bool mt_is_of_worker(const mt_reader *reader);

/* By exit or _exit. */
bool mt_has_exited(const mt_reader *reader);

/* Known only on the host that it ran on. */
bool mt_is_process_alive(const mt_reader *reader);

/* For a trace that was listed and does not open: a running job may remove those of its ended workers. */
bool mt_has_vanished(const char *path);

/* Removes the traces of all but the last attempt from the list. Returns how many attempts came before it. */
int64_t mt_keep_last_attempt(mt_paths *traces);

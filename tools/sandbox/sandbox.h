/* The sandbox of `memtrace vgpu` and `memtrace fit`: nothing that the job computes gets into the user's files
 * or to a server. docs/sandbox.md says what a user sees, and docs/architecture.md how the parts fit. */
#pragma once

#include "report/runs/run.h"
#include "tools/arguments.h"

#include <sys/types.h>

enum { MT_OPTION_WRITE, MT_OPTION_NETWORK, MT_OPTION_UNPROTECTED };

#define MT_SANDBOX_USAGE "[--write DIR]... [--network] [--unprotected]"

/* Rows of a subcommand's table of options, from index `first` on. */
#define MT_SANDBOX_OPTION_TABLE(first)                                                                       \
    [(first) + MT_OPTION_WRITE] = {"write", 0, "DIR", "let the job really write there; may be repeated"},    \
               [(first) + MT_OPTION_NETWORK] = {"network", 0, NULL, "let the job reach any server"},         \
               [(first) + MT_OPTION_UNPROTECTED] = {"unprotected", 0, NULL,                                  \
                                                    "let the job change any file and reach any server"}

typedef struct {
    mt_paths folders; /* absolute, with no links */
    bool all_files, network;
    const char *only_run; /* a folder that holds nothing else; NULL to let the job record a run anywhere */
} mt_permissions;

/* Reads the options from index `first` of the table on. Makes the folders that --write names. */
mt_error mt_permissions_from(const mt_arguments *arguments, int first, mt_permissions *permissions);

/* Puts this process, which is about to become the command, in a sandbox. After an error it must not go on.
 * *guardian is the detached process that clears up after the job, or 0 if an outer sandbox has one.
 */
mt_error mt_enter_sandbox(const mt_permissions *permissions, char **command, pid_t *guardian);

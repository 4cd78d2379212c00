/* Finds the two routines of a process's own libc that an injection runs. They are read from its memory, since
 * the file may be in another container, or have been replaced by an upgrade. */
#pragma once

#include "tools/attach/process.h"

typedef struct {
    uint64_t dlopen;
    uint64_t sigreturn; /* the code that signal handlers return to */
} mt_remote_libc;

/* `memory` is an open /proc/PID/mem. False unless the process has a shared glibc. */
bool mt_find_remote_libc(int memory, const mt_mappings *mappings, mt_remote_libc *libc);

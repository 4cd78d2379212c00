/* What libmemtrace-sandbox.so, in the job, says to the guardian. The library only makes the sandbox easier to
 * live in. The kernel enforces it, so a process without the library is confined just as well.
 *
 * Each connection carries one request: its kind in one byte, then a text. The answer is one byte, 0 or 1. */
#pragma once

#include "base/sandbox_mark.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The pid of the command, whose exit waits until the guardian has said what was discarded. */
#define MT_SANDBOX_COMMAND_VARIABLE "MEMTRACE_SANDBOX_COMMAND"

#define MT_GUARDIAN_SOCKET "memtrace-guardian-"

typedef enum {
    MT_REQUEST_NEEDS_STAND_IN = 1, /* for the file at this absolute path? See large_files.c */
    MT_REQUEST_WRITE_FAILED,       /* with the absolute path */
    MT_REQUEST_LOOKUP_FAILED,      /* with the host's name */
    MT_REQUEST_COMMAND_ENDS,       /* with any text if it failed */
} mt_request_kind;

/* Fills in the address of the guardian's abstract socket, and gives its length. */
static inline socklen_t mt_guardian_address(mt_sandbox_mark mark, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, MT_GUARDIAN_SOCKET "%u-%u",
                          (unsigned)mark.guardian, (unsigned)mark.salt);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* How `memtrace attach` talks to a process: a socket in a folder that only the process's owner may enter.
 *
 * Each connection makes one request. After ATTACH, the process records for as long as the connection stays
 * open and silent, so that it stops if the command dies. Anything else closes the connection.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A socket is at ROOT/memtrace-control-UID/PID-STARTTIME, under the first root that will do. */
#define MT_CONTROL_ROOTS "/tmp", "/dev/shm"
#define MT_CONTROL_FOLDER "memtrace-control-"

/* A library learns nothing from dlopen but its own path, so attach marks itself by this odd spelling. */
#define MT_NAME_WHEN_INJECTED "/././libmemtrace.so"

typedef enum {
    MT_CONTROL_ASK = 1,
    MT_CONTROL_ATTACH, /* with the descriptor of a folder */

    MT_CONTROL_DORMANT,
    MT_CONTROL_RECORDING, /* since its start; the text is the trace's path */
    MT_CONTROL_BUSY,      /* with another attach */
    MT_CONTROL_FAILED,    /* the text says why */
    MT_CONTROL_NOTICE,    /* what would have gone to the job's standard error; more follows */
    MT_CONTROL_ATTACHED,  /* the text is the trace's name in the folder */
    MT_CONTROL_DETACHED,
} mt_control_kind;

typedef struct {
    char magic[12];
    uint32_t kind;
    int32_t rank; /* -1 for a lone process */
    char text[4096];
} mt_control_message;

/* The folder is -1 for none. Raises no signal, and never waits. */
bool mt_control_send(int connection, mt_control_kind kind, long rank, const char *text, int folder);

/* False at the connection's end, after the time-out, or for anything that is not a message. *folder is -1
 * unless one came. */
bool mt_control_receive(int connection, int milliseconds, mt_control_message *message, int *folder);

/* -1 with errno set on failure. */
int mt_control_connect(const char *path);

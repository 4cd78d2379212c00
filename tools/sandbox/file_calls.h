/* Under Landlock, judges the calls that change files. Landlock's rules are fixed at the start and go by
 * folder, so the guardian itself makes the changes that they cannot allow: those to the run's files, and to
 * what the job makes in /dev/shm. It also refuses changes of mode, owner and time, which Landlock does not
 * see. */
#pragma once

#include "tools/sandbox/traps.h"

typedef enum {
    MT_OPEN = 1,
    MT_MAKE_FOLDER,
    MT_REMOVE,
    MT_REMOVE_FOLDER,
    MT_RENAME,
    MT_LINK,
    MT_TRUNCATE,
    MT_SET_ATTRIBUTE,
} mt_file_change;

/* Where a call has its arguments. */
typedef struct {
    int number;
    mt_file_change change; /* 0 ends the table */
    enum { MT_BY_PATH, MT_BY_FOLDER_AND_PATH, MT_BY_DESCRIPTOR } naming;
    int flags, value; /* the argument numbers of the flags, and of the mode or size; 0 for none */
} mt_file_call;

extern const mt_file_call mt_file_calls[];

mt_trap_verdict mt_judge_file_call(const mt_sandbox *sandbox, const mt_file_call *kind,
                                   const mt_trapped_call *call);

/* Whether a path is, or is below, what the job made in /dev/shm. */
bool mt_is_made_by_job(const char *path);

/* Removes what the job made in /dev/shm. */
void mt_remove_shared_memory(void);

/* Has the command print an answer when the job dies of an OOM; see base/oom_answer.h. */
#pragma once

#include <stdbool.h>

/* At load. The folder must last. */
void mt_prepare_oom_answer(const char *run_folder);

/* For a process that has begun its own trace in that folder, which must last. */
void mt_allow_oom_answer(const char *run_folder);

/* For a script that has ended other than by an OOM. Needs an entered guard. */
void mt_withdraw_oom(void);

/* For a process that is exiting with an error, once its trace says so. Waits some seconds at most, and
 * allocates nothing. `is_quick` is for _exit, by which no launcher leaves. */
void mt_answer_oom(int status, bool is_quick);

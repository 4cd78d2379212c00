/* This process's rank in its job, and whether it is one that records from its start. */
#pragma once

#include <stdbool.h>

/* Reads the launcher's variables, which a script may have set itself, and the calling thread's frames. */
void mt_find_own_rank(void);

/* -1 for a lone process. */
long mt_own_rank(void);

/* Whether the framework spawned it, as was found last. */
bool mt_is_spawned_rank(void);

/* Goes by the rank that was found last. */
bool mt_is_to_be_dormant(void);

/* Says what is wrong with MEMTRACE_RANKS, if anything. */
void mt_check_rank_list(void);

/* Needs an entered guard. It also records what `check` needs to judge the run as a whole: the
 * chosen ranks, torchrun's attempt, and who started the process. */
void mt_record_rank(void);

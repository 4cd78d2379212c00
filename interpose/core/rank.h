/* This process's rank in its job, and whether it is one that records from its start. */
#pragma once

#include <stdbool.h>

/* Reads the launcher's variables, which a script may have set itself, and the calling thread's frames. */
void mt_find_own_rank(void);

/* -1 for a lone process. */
long mt_own_rank(void);

/* A worker is a process that was forked, or that multiprocessing started, until it is seen to train. It
 * records its tensors and nothing else: a walk would copy the pages of the model that it shares. */
bool mt_is_worker(void);
void mt_set_worker(bool is_worker);

bool mt_began_as_worker(void);

/* Whether torch.multiprocessing.spawn started it, as was found last. */
bool mt_is_spawned_rank(void);

/* From the calling thread's frames. */
bool mt_runs_spawned_rank(void);
bool mt_runs_loader_worker(void);

/* Goes by the rank that was found last. */
bool mt_is_to_be_dormant(void);

/* Says what is wrong with MEMTRACE_RANKS, if anything. */
void mt_check_rank_list(void);

/* These need an entered guard. The first also records what `check` needs to judge the run as a whole: the
 * chosen ranks, torchrun's attempt, and who started the process. */
void mt_record_rank(void);

/* Takes the rank from torch.distributed, which is more reliable than the launcher's variables. */
void mt_correct_rank(long rank, long world_size);

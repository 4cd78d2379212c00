/* The folder that holds what a sandboxed job writes. */
#pragma once

#include "base/text.h"

/* It stays locked for as long as this process, or a fork of it, has not called exec or exited. */
mt_error mt_make_scratch(const char **scratch);

/* The descriptor that holds the lock. */
int mt_scratch_lock(void);

/* Removes this user's unlocked scratch folders beside that one, whose guardians were killed. */
void mt_sweep_scratch(const char *scratch);

/* Follows no link, and stays on one filesystem. */
void mt_remove_tree(const char *path);

/* Which ranks record from their start. */
#pragma once

#include <stdbool.h>

#define MT_RANKS_VARIABLE "MEMTRACE_RANKS"
#define MT_DORMANT_VARIABLE "MEMTRACE_DORMANT"
#define MT_RANK_LIST_EXAMPLE "3 or 0,4-7"

/* Numbers and ranges between commas, or "all". */
bool mt_is_rank_list(const char *list);

/* Whether a list has any rank from `lowest` to `highest`. */
bool mt_list_has_rank(const char *list, long lowest, long highest);

/* Whether MEMTRACE_DORMANT is set to anything but a word for no. */
bool mt_are_all_dormant(void);

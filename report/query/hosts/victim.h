/* Of a host's processes that ended with no word, the one whose death began it all. */
#pragma once

#include "report/query/hosts/machine.h"

enum { MT_SHORTLY_BEFORE = 300000 }; /* a last sign of life, in microseconds */

/* NULL if there is none. Settles the endings that were unknown. `all` are the logs of every host. */
const mt_host_log *mt_find_victim(const mt_machine *machine, const mt_host_logs *all);

/* Whether RAM was short when the process ended. */
bool mt_was_near_limit(const mt_machine *machine, const mt_host_log *log);

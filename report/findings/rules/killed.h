/* The finding killed. Of the processes that left no word, it picks the one whose death began it all. */
#pragma once

#include "report/query/hosts/tensors.h"

/* Settles each log's ending. `all` are the logs of every host. Sets *killed_at, to 0 if there was no kill. */
mt_error mt_find_kill(const mt_machine *machine, const mt_host_logs *all, mt_findings *findings,
                      uint64_t *killed_at);

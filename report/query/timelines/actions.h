/* All that the allocator did on a GPU up to its moment, and the segments that this left.
 *
 * Where the layout is unknown, each tensor is given a segment of its own, and the cache one more. */
#pragma once

#include "base/text.h"
#include "report/model/history.h"

/* Set the first two, and zero the rest. The caller frees the stacks and the segments. */
typedef struct {
    void (*on_action)(void *owner, const mt_action *action); /* its stack is in the tree by then */
    void *owner;
    mt_call_tree stacks;
    mt_segments segments; /* by address */
} mt_action_log;

mt_error mt_list_actions(mt_gpu *gpu, mt_action_log *log);

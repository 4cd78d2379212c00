/* The blocks that were live on a host at one time. One that several processes map counts once, and has the
 * site and the shape of the tensor that was first put into it. */
#pragma once

#include "base/text.h"
#include "report/query/hosts/machine.h"

/* The stacks that made a block, by their ids in its own process's trace. */
typedef struct {
    uint64_t python, backward_caller, native;
} mt_call_chain;

typedef struct {
    mt_site site;
    mt_tensor_kind tensor;
    mt_stacks stacks;
    mt_holder holder; /* of the oldest */
    mt_call_chain chain;
    bool is_shadow; /* the virtual GPU made it, to keep a value */
} mt_description;

typedef struct {
    int64_t bytes;
    uint64_t born_at;
    mt_host_kind kind;
    uint32_t creator, serial;
    uint32_t description; /* its place among them */
    bool is_queued;
} mt_host_allocation;

typedef struct {
    MT_LIST(mt_host_allocation) blocks;
    MT_LIST(mt_description) descriptions;
    uint64_t step; /* this and the phase are those of the rank that holds most */
    mt_phase phase;
} mt_host_allocations;

/* Of one process, or with NULL of them all and their queues. Free the allocations whatever the result. */
mt_error mt_host_allocations_at(const mt_machine *machine, const mt_host_log *only, uint64_t time,
                                bool with_stacks, mt_host_allocations *live);

/* Of the pinned block that lost most. For a copy of a shared block, it is where that was made. */
mt_error mt_site_of_worst_rounding(const mt_machine *machine, const mt_host_log *log, mt_site *site);

/* Takes their stacks. */
mt_host_tensors mt_sum_host_allocations(mt_host_allocations *live);

void mt_host_allocations_free(mt_host_allocations *live);

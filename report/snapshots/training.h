/* What a whole history shows of how its job trains, and from that, what a block is for. */
#pragma once

#include "report/snapshots/scan.h"
#include "report/snapshots/stacks.h"

typedef struct {
    bool has_python_work; /* so a stack with no Python frames is from autograd's thread */
    bool has_setup;       /* weights were made before any other work */
    bool has_work;        /* a module call, a backward pass or an update */
    bool shows_updates;   /* the optimizer allocates at each, and not only at its first */
    bool has_whole_backward, ends_in_update;
    uint32_t backward_caller; /* a stack, if only one calls backward */
    uint32_t second_pass;     /* the place at which the second backward pass begins, or UINT32_MAX */
    bool may_make_workspaces;
    mt_keys trained_sizes; /* that backward passes and optimizers asked for */
} mt_training;

mt_training mt_infer_training(const mt_snapshot_device *of, const mt_history_scan *scan,
                              mt_stacks_cache *stacks);

static inline bool mt_begins_backward(const mt_training *training, uint16_t traits) {
    return traits & MT_STACK_IN_ENGINE || (traits & MT_STACK_LACKS_PYTHON && training->has_python_work);
}

/* 0 if its stack does not tell. A survivor is live at the snapshot's end. */
mt_label_kind mt_label_by_stack(const mt_training *training, uint16_t traits, uint64_t requested,
                                bool is_older, bool is_survivor);

/* PyTorch's defaults: for Hopper and later, for earlier cards, and for cuBLASLt. */
bool mt_is_size_of_workspace(uint64_t size);

/* For a survivor of a pass. Python's frames do not tell cuBLAS's workspace from the result that it is for. */
bool mt_passes_for_workspace(const mt_training *training, uint16_t traits, uint64_t requested,
                             uint32_t place);

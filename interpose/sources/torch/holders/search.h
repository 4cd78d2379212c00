/* One search: tells the trace which path of references keeps each tensor alive. docs/holders.md gives the
 * rules.
 *
 * The job's other threads may be anywhere meanwhile, so a search keeps to these:
 *
 * 1. It keeps the GIL from start to end and runs no bytecode, so no Python object changes under it.
 * 2. It follows references as the garbage collector does, which is safe whenever the GIL is held and writes
 *    nothing. Only the few objects that lead to a tensor are then asked for their members' names.
 * 3. It takes no reference to a tensor, and unpacks none that autograd saved.
 * 4. It reads gradients and graphs only if no backward pass is running and no other thread trains. */
#pragma once

#include "interpose/sources/torch/labels/walk.h"
#include "trace/records.h"

typedef struct {
    mt_search_reason reason;
    bool is_before_backward;
    bool is_alone;       /* no other thread trains */
    uint64_t enough;     /* once it has found so many bytes, it need not read on */
    const void *thread;  /* the caller's state in the interpreter */
    PyObject *gradients; /* the tensors from which the backward pass is about to start, or NULL */
} mt_search_request;

typedef struct {
    uint64_t bytes, microseconds; /* the second is of this thread's CPU time */
    bool has_read_all;
} mt_search_result;

/* For the helper's thread, once the labeller is ready. Call it outside a guard. */
mt_search_result mt_search_for_holders(const mt_search_request *request, const mt_caller *caller);

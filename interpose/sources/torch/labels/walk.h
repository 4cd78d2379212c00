/* One walk: tells the trace which addresses are weights, gradients, buffers and optimizer state.
 *
 * The job's other threads may be anywhere meanwhile, so a walk keeps to these rules:
 *
 * 1. It keeps the GIL from start to end and runs no bytecode, so no Python object changes under it, and none
 *    of the job's code runs.
 * 2. Of a dense tensor that Python holds, it reads the address, shape and dtype at any time. That takes no
 *    reference to anything inside the tensor.
 * 3. It reads a parameter's .grad only if no thread is setting it (gradients.h), and then only if no backward
 *    pass is running, or the caller is about to use it or has just made it: it is in the optimizer that the
 *    caller is stepping, or in a model that the caller trains and no other thread does.
 * 4. It opens a sparse tensor only if no other thread trains its model. PyTorch lets go of the GIL for that,
 * so it comes last, with a reference held. */
#pragma once

#include "interpose/sources/torch/labels/models.h"

/* The thread that waits for the walk. Its objects are borrowed from its frames, and may be NULL. */
typedef struct {
    uint32_t thread; /* 0 if it is not the job's */
    bool is_in_backward;
    PyObject *module, *positional, *keywords; /* its outermost module call */
    bool is_near_backward;                    /* it is starting or ending a backward pass */
    PyObject *optimizer;                      /* whose step it is in */
} mt_caller;

/* Needs the GIL, an entered guard, and mt_begin_reading_tensors. Adds to the models' references. Returns how
 * many tensors it read. */
size_t mt_walk(mt_models *models, const mt_caller *caller, bool reads_gradients);

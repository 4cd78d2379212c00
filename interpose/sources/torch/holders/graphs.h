/* Walks autograd's graphs, for the tensors that their nodes saved. */
#pragma once

#include "interpose/sources/torch/holders/reach.h"

/* Walks the graph of each tensor that has been reached, and of any that those lead to. The graphs of
 * `gradients`, a tensor or a sequence of them, go first, and what they saved is in use. It may be NULL. */
void mt_walk_graphs(mt_reach *reach, PyObject *gradients);

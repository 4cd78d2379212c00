/* When a parameter's .grad may be read. The GIL does not protect it, in two ways:
 *
 * - A backward pass replaces gradients without the GIL.
 * - `p.grad = None` lets go of the GIL while p.grad still points at the dying tensor.
 *
 * Reading it takes a reference, so either would corrupt the heap. Both are therefore watched. */
#pragma once

#include "interpose/stack/python_api.h"

/* Puts our setter around that of a descriptor such as Tensor.grad. Needs the GIL. False if it has none. */
bool mt_watch_gradient_setter(PyObject *descriptor);

/* Whether some thread may be in the middle of setting this tensor's gradient. Needs the GIL. */
bool mt_is_gradient_being_set(const PyObject *tensor);

/* Around every backward pass, recorded or not. The first waits while passes are held back. */
void mt_backward_begins(void);
void mt_backward_ends(void);
bool mt_is_any_backward_running(void);

/* Keeps new backward passes from starting. True if none is running either, and no thread can still be in a
 * setter that it entered before that was watched. */
bool mt_hold_back_backward(void);
void mt_let_backward_go(void);

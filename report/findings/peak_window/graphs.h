/* Which tensors a call saved for a backward pass that never came. A call has a graph if it ran trainable
 * weights with gradients on, and the graph is what it leaves live. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

void mt_mark_unused_graphs(mt_peak_window *window);

/* Which tensors grow with the batch: all that a forward or backward pass makes, unless it has a weight's
 * shape. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

void mt_mark_what_follows_batch(mt_peak_window *window);

/* Which model and which of its layers each module belongs to, and what the one being trained weighs. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

void mt_describe_models(mt_peak_window *window);

static inline bool mt_is_weight_of_model(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_is_weights(allocation->role) && !window->modules[allocation->module].tree;
}

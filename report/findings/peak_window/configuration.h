/* What really ran, from what was allocated and by whom. No setting is taken at its word. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

mt_configuration mt_configuration_of(const mt_peak_window *window, const mt_gpu *gpu);

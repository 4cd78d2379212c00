/* An optimizer does the same for every weight, so if an OOM cut it short, what it had yet to ask for is
 * known. */
#pragma once

#include "report/findings/peak_window/peak_window.h"

/* Adds that to the failed request. */
void mt_complete_update(mt_peak_window *window);

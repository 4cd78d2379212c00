/* Whether a device's memory is still rising from step to step, by its totals alone. It is cheap enough to ask
 * of a trace that is growing. */
#pragma once

#include "report/index/index.h"
#include "report/model/progress.h"

mt_rise mt_rise_of(mt_index *index, unsigned device);

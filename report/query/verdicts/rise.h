/* Whether a device's memory is still rising from step to step, by its totals alone. It is cheap enough to ask
 * of a trace that is growing. */
#pragma once

#include "report/index/index.h"

typedef struct {
    int64_t rate; /* in bytes a step; 0 if it is level */
    int64_t top;  /* the peak that rises at that rate */
    bool is_sure; /* it rose over enough steps to be extended */
} mt_rise;

mt_rise mt_rise_of(mt_index *index, unsigned device);

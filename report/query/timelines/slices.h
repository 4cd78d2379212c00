/* When each step, phase and range of a GPU's process began and ended. */
#pragma once

#include "base/text.h"
#include "report/model/history.h"

typedef void mt_slice_sink(void *owner, const mt_slice *slice);

/* Steps and phases come first, and then ranges. */
mt_error mt_list_slices(mt_gpu *gpu, mt_slice_sink *sink, void *owner);

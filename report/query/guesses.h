/* What the virtual GPU says of the values that it gave out, in the names of NVTX ranges. */
#pragma once

#include "report/model/model.h"
#include "trace/reader.h"

void mt_find_guesses(const mt_reader *reader, mt_gpu *gpu);

/* Says in a few sentences what holds a GPU's memory at its moment. */
#pragma once

#include "report/model/model.h"

void mt_summarise(mt_gpu *gpu);

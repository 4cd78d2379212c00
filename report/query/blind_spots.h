#pragma once

#include "report/query/query.h"

/* Lists what the recording could not see, and why. */
void mt_find_blind_spots(const mt_query *query, mt_gpu *gpu);

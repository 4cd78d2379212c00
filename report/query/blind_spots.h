#pragma once

#include "report/query/query.h"

/* Lists what the recording could not see, and why. */
void mt_find_blind_spots(const mt_query *query, mt_gpu *gpu);

/* Lists the lines that read a value which the virtual GPU did not compute. */
void mt_find_guesses(const mt_reader *reader, mt_gpu *gpu);

#pragma once

#include "report/index/survey.h"

/* Lists what the recording could not see, and why. */
void mt_find_blind_spots(const mt_reader *reader, const mt_device_survey *surveyed, mt_gpu *gpu);

/* What a job saves once nothing piles up: each tensor of a pile lives only for as long as it is needed. */
#pragma once

#include "report/findings/waste/piles.h"
#include "report/findings/waste/waste.h"

void mt_spare_piles(mt_waste *waste, const mt_piles *piles);

/* Whether a module of a job that trains keeps it from an evaluation, and so may need it until that ends. */
bool mt_is_result_of_evaluation(const mt_peak_window *window, const mt_holder *holder,
                                const mt_allocation *allocation);

/* Why a pile grows, and how to stop it. The group is what its cure would free. */
#pragma once

#include "report/findings/waste/piles.h"
#include "report/findings/waste/waste.h"

/* One or two sentences, which follow a colon. */
const char *mt_cause_of_pile(const mt_group *group, const mt_pile *main);

mt_cure mt_cure_of_piles(const mt_peak_window *window, const mt_group *group, const mt_piles *piles);

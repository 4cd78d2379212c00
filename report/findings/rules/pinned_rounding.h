/* The finding pinned_rounding. */
#pragma once

#include "report/query/hosts/tensors.h"

mt_error mt_find_pinned_rounding(const mt_machine *machine, int64_t peak, mt_findings *findings);

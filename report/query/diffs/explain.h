/* Says in sentences what changed between two runs, why, and what cancelled what. A cause is named only
 * if the traces show it, and it points the same way as the change. */
#pragma once

#include "report/model/model.h"

/* Fills in the explanation, from the rest of the diff. */
void mt_explain(mt_diff *diff);

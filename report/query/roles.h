/* Gives each tensor its one role. docs/phases-and-roles.md gives the rules. */
#pragma once

#include "report/index/lives.h"

/* Sets the life's role, and its label where that is carried over from another step. */
void mt_assign_role(const mt_trace *trace, const mt_timeline *timeline, const mt_hindsight *hindsight,
                    mt_life *life);

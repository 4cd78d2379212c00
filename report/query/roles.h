/* Gives each tensor its one role. docs/phases-and-roles.md gives the rules. */
#pragma once

#include "report/query/allocations.h"

/* The allocation needs only what its row gives. Sets the label, where that is inferred from another step. */
mt_role mt_role_of(mt_query *query, const mt_row *row, const mt_allocation *allocation, mt_label *label);

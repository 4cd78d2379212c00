/* `fit --plan`: runs the unchanged script again with each plan's changes made in it. */
#pragma once

#include "tools/fit/trial.h"

/* Leaves in the verdict the plans that fitted, and those that could not be tried. */
mt_error mt_try_plans(const mt_dry_run *dry_run, const char *folder, mt_verdict *verdict);

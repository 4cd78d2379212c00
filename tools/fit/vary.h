/* `fit --vary`: the largest whole number in the command with which the job fits. */
#pragma once

#include "tools/fit/trial.h"

/* Reads NAME=LOW..HIGH, and checks that the command has {NAME}. */
mt_error mt_parse_variation(const char *text, char **command, mt_variation *variation);

/* Gives the trial of the largest value that fits, or else of the lowest. Its run is the folder itself. Close
 * and free it, and free the variation's runs. */
mt_error mt_vary(const mt_dry_run *dry_run, const char *folder, mt_variation *variation, mt_trial **best);

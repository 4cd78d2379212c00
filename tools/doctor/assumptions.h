/* Tries what docs/real-gpus.md lists as assumed, as far as this machine allows. */
#pragma once

#include "tools/doctor/test_job.h"

/* Give the self-test's run of training. */
void mt_try_assumptions(const mt_clinic *clinic, const mt_trial_run *training);

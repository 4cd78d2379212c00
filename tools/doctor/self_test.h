#pragma once

#include "tools/doctor/test_job.h"

/* Trains a small model on the machine's GPU, or failing that on a virtual one, and checks all that it can. */
void mt_run_self_test(const mt_test_setup *setup);

/* Tries what docs/real-gpus.md lists as assumed, as far as this machine allows. `training` is the self-test's
 * finished training job. */
void mt_try_assumptions(const mt_test_setup *setup, const mt_test_job *training);

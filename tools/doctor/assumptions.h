/* Tries what docs/real-gpus.md lists as assumed, as far as this machine allows. */
#pragma once

#include "tools/doctor/test_job.h"

/* `training` is the self-test's finished training job. */
void mt_try_assumptions(const mt_test_setup *setup, const mt_test_job *training);

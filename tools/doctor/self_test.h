#pragma once

#include "tools/doctor/test_job.h"

/* Trains a small model on the machine's GPU, or failing that on a virtual one, and checks all that it can. */
void mt_run_self_test(const mt_test_setup *setup);

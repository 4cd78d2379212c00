/* The stages of mt_complete_verdict. */
#pragma once

#include "report/model/verdict.h"

/* Sets the GPU that needs most, its need, and the estimates and their range. */
void mt_count_need(mt_verdict *verdict);

/* Says what ran, extends a rising need to the job's end, and takes back a yes that lacks evidence. */
void mt_weigh_evidence(mt_verdict *verdict);

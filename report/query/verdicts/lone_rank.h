/* What is said of a run in which one rank stood for a whole job. */
#pragma once

#include "report/model/verdict.h"

/* Adds to what the verdict has covered, or warns that the job did not run as a rank at all. */
void mt_explain_lone_rank(mt_verdict *verdict);

/* Adds to the failure of a job that may have failed for want of its other ranks. */
void mt_explain_lone_failure(mt_verdict *verdict);

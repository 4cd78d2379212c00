#pragma once

#include "report/model/finding.h"

/* Adds one for each rank that opened a GPU on which another does the work. The GPUs must be in order. */
void mt_find_stray_contexts(const mt_report *report, mt_findings *findings);

/* Compares a job's GPUs with one another. */
#pragma once

#include "report/model/model.h"

/* Sorts them, and fills in the report's lead and all else that is said of them together. */
void mt_compare_ranks(mt_report *report);

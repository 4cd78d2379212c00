/* The JSON of docs/json.md. Fields may be added, but never renamed or removed. */
#pragma once

#include "report/model/verdict.h"

#include <stdio.h>

void mt_print_report_json(FILE *out, const mt_report *report);
void mt_print_diff_json(FILE *out, const mt_diff *diff);
void mt_print_verdict_json(FILE *out, const mt_verdict *verdict);

/* The one-screen texts. */
#pragma once

#include "report/model.h"

#include <stdio.h>

void mt_print_report_text(FILE *out, const mt_report *report, bool with_libraries);
void mt_print_diff_text(FILE *out, const mt_diff *diff);

/* The one-screen texts. */
#pragma once

#include "report/model/verdict.h"

#include <stdio.h>

/* Left to choose, it is of the host where that is what went wrong, and otherwise of the GPU. */
typedef enum { MT_OF_TROUBLE, MT_OF_GPU, MT_OF_LIBRARIES, MT_OF_HOST, MT_OF_FINDINGS } mt_text_subject;

void mt_print_report_text(FILE *out, const mt_report *report, mt_text_subject subject);
/* There must be one. */
void mt_print_verdict_text(FILE *out, const mt_verdict *verdict);

void mt_print_diff_text(FILE *out, const mt_diff *diff);

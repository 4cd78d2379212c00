/* The one-screen texts. */
#pragma once

#include "report/model/verdict.h"

#include <stdio.h>

/* What a report is about. MT_OF_TROUBLE means the host if that is what went wrong, and otherwise the GPU. */
typedef enum {
    MT_OF_TROUBLE,
    MT_OF_GPU,
    MT_OF_LIBRARIES,
    MT_OF_HOLDERS,
    MT_OF_HOST,
    MT_OF_FINDINGS
} mt_text_subject;

void mt_print_report_text(FILE *out, const mt_report *report, mt_text_subject subject);

/* About a dozen lines: the OOM that ended the job, or else its peak. */
void mt_print_brief_report(FILE *out, const mt_report *report);

/* The same, for under the traceback of a job that has died of an OOM. */
void mt_print_oom_answer(FILE *out, const mt_report *report, const char *run);

/* Not for a job that has failed. */
void mt_print_verdict_text(FILE *out, const mt_verdict *verdict);

void mt_print_diff_text(FILE *out, const mt_diff *diff);

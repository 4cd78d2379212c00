/* The page: one HTML file that holds its style, its script (report/render/html/page/) and its data. */
#pragma once

#include "report/model/model.h"

typedef struct {
    char *bytes; /* free them */
    size_t size;
} mt_page;

/* A GPU that has a history is shown in detail, and any other as one row. The leading GPUs must have one. */
mt_page mt_render_report_page(const mt_report *report);
mt_page mt_render_diff_page(const mt_diff *diff);

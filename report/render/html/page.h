/* The page: one HTML file that holds its style, its script (report/render/html/page/) and its data. */
#pragma once

#include "report/model/model.h"

typedef struct {
    char *bytes; /* free them */
    size_t size;
} mt_page;

/* The GPUs that are to be shown in detail must have their histories. */
mt_page mt_render_report_page(const mt_report *report);
mt_page mt_render_diff_page(const mt_diff *diff);

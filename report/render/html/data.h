/* The data that the page's script draws. It is private to the two, and may change with any release. */
#pragma once

#include "report/model/model.h"

#include <jansson.h>

/* A GPU that has a history is given in detail, and any other as one row. */
json_t *mt_report_page_data(const mt_report *report);

/* Both leading GPUs must have their histories. */
json_t *mt_diff_page_data(const mt_diff *diff);

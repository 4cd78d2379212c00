/* The data that the page's script draws. It is private to the two, and may change with any release. */
#pragma once

#include "report/model/history.h"
#include "report/render/json/parts.h"

/* A GPU that has a history is given in detail, and any other as one row. */
json_t *mt_report_page_data(const mt_report *report);

/* Both leading GPUs must have their histories. */
json_t *mt_diff_page_data(const mt_diff *diff);

/* Parts of the above, which page/history.js and page/host.js read. The second is null if there is no host. */
json_t *mt_history_json(const mt_history *history);
json_t *mt_host_page_data(const mt_report *report);

/* The data that the page's script draws. It is private to the two, and may change with any release. */
#pragma once

#include "report/model/history.h"
#include "report/render/html/page.h"
#include "report/render/json/parts.h"

/* Puts the data into the template, and frees it. */
mt_page mt_page_from(json_t *data);

/* Parts of the data, which page/history.js and page/host.js read. The second is null if there is no host. */
json_t *mt_history_json(const mt_history *history);
json_t *mt_host_page_data(const mt_report *report);

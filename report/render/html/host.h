/* The host's part of the page's data. report/render/html/page/host.js draws it. */
#pragma once

#include "report/model/model.h"

#include <jansson.h>

/* Null if the report has no host. */
json_t *mt_host_page_data(const mt_report *report);

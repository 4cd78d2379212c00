/* A history, packed for the page. report/render/html/page/history.js unpacks it. */
#pragma once

#include "report/model/history.h"

#include <jansson.h>

json_t *mt_history_json(const mt_history *history);

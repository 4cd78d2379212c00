#pragma once

#include "report/index/host_log.h"
#include "report/model/live.h"

/* Replaces the view's hosts. The logs are those of the ranks, whose samples cover their workers. */
void mt_update_live_hosts(const mt_host_logs *ranks, mt_live_view *view);

/* The text for the host's RAM. The report must have a host. */
#pragma once

#include "report/render/text/parts.h"

/* Two or three lines. */
void mt_put_host_in_brief(const mt_terminal *terminal, const mt_report *report);

void mt_put_host(const mt_terminal *terminal, const mt_report *report, bool with_processes);

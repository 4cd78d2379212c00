#pragma once

#include "report/model/finding.h"

/* For an OOM that the cache could have served. Needs the moment at it, with its segments. */
mt_finding mt_fragmentation_finding(const mt_gpu *gpu, const mt_oom *oom);

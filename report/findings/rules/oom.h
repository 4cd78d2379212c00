/* The job ran out of GPU memory: what it asked for, and why that did not fit. */
#pragma once

#include "report/model/model.h"

/* In the user's terms, such as "1.00 x all parameters in fp32"; NULL if nothing is known but its size. */
const char *mt_describe_request(const mt_gpu *gpu, const mt_oom *oom);

/* Whether the request would have fitted, were the cache in one block. Needs the moment at the OOM. */
bool mt_was_fragmented(const mt_gpu *gpu, const mt_oom *oom);

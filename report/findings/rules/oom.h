/* Says what a failed request was, and why it did not fit. */
#pragma once

#include "report/model/model.h"

/* In the user's terms, such as "1.00 x all parameters in fp32"; NULL if nothing is known but its size. */
const char *mt_describe_request(const mt_gpu *gpu, const mt_oom *oom);

/* Adds the findings for the last OOM. Needs the moment at it, with its segments. */
void mt_explain_last_oom(mt_gpu *gpu);

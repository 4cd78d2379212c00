#pragma once

#include "trace/contexts.h"

/* Whether a job could have written this event, so that its fields are safe to sum and to index with. */
bool mt_is_plausible(const mt_trace *trace, const mt_record *record);

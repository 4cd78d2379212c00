/* The last pass of an abridgement, which writes it. */
#pragma once

#include "base/list.h"
#include "trace/abridge/plan.h"

/* What is born in a gap and lives into a kept part, or to the end: the offsets, in order. */
typedef MT_LIST(uint64_t) mt_survivors;

/* False with errno set on failure: EOVERFLOW if its chunks would take more than the room. */
bool mt_write_draft(const mt_source *source, const mt_plan *plan, const mt_survivors *survivors,
                    const char *path, uint64_t room);

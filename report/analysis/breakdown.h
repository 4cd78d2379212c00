/* Sums a snapshot's tensors by role, dtype, site, module and shape. */
#pragma once

#include "report/analysis/snapshot.h"

/* The snapshot's roles must have been assigned. */
mt_moment mt_break_down(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                        bool with_stacks);

/* Joins modules whose names differ only in numbers, and sorts the groups. Free the items. */
mt_module_rows mt_group_modules(const mt_module_rows *modules);

/* From the id of a shape, which may be 0. */
mt_tensor_kind mt_tensor_kind_of(const mt_reader *reader, uint64_t id, mt_role role);

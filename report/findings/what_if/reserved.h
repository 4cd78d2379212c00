/* What the rules about the allocator's cache share. Their savings are in reserved memory, and no tensor
 * changes. */
#pragma once

#include "report/findings/rules.h"

/* That of the last OOM, or else the one at which the card was far fuller than the tensors' peak; or NULL. */
const mt_moment *mt_fullest_moment(const mt_gpu *gpu);

/* NULL if there is none, or no moment. */
const mt_cache_group *mt_largest_cache(const mt_moment *moment, mt_cache_kind kind);

bool mt_cache_matters(const mt_moment *moment, int64_t bytes);

/* `action` is a sentence with no full stop. */
mt_advice mt_advise_less_cache(const mt_peak_window *window, const mt_moment *moment, int64_t saves,
                               const char *kind, const char *action);

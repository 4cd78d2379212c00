#pragma once

#include "base/text.h"

#include <stdint.h>

/* SIZE, as the value of that option. A bare number under 1 MiB is refused: its unit was forgotten. */
mt_error mt_parse_size(const char *option, const char *text, uint64_t *bytes);

#pragma once

#include <stdint.h>

#define MT_MAX_SIZE_VARIABLE "MEMTRACE_MAX_SIZE"

enum { MT_DEFAULT_CAP = 1 << 30, MT_SMALLEST_CAP = 1 << 20 };

/* Parses bytes, or a number with a unit. G and GiB are binary; GB is decimal. 0 if the text is no size. */
uint64_t mt_read_size(const char *text);

/* The releases whose internals the library knows. `memtrace doctor` checks a machine against them. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#define MT_KNOWN_PYTHONS "CPython 3.9 to 3.14"
#define MT_KNOWN_PYTORCHES "2.1 to 2.16"
#define MT_TRUST_VARIABLE "MEMTRACE_TRUST_TORCH"

enum { MT_OLDEST_PYTHON = 9, MT_NEWEST_PYTHON = 14, MT_OLDEST_PYTORCH = 1, MT_NEWEST_PYTORCH = 16 };

/* From a version such as "2.10.0+cu128"; -1 if its major number is not that. */
static inline long mt_minor_release(const char *version, long major) {
    char *rest;
    return strtol(version, &rest, 10) == major && *rest == '.' ? strtol(rest + 1, NULL, 10) : -1;
}

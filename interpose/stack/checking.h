/* MEMTRACE_CHECK_STACKS=1 works out every stack afresh, and holds each shortcut against it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

extern bool mt_checks_stacks;

typedef enum { MT_BY_FINGERPRINT, MT_BY_PREDICTION, MT_SHORTCUTS } mt_shortcut;

void mt_count_check(mt_shortcut shortcut, bool was_right);

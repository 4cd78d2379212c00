/* The doctor's lines: plain text with no home folder, host name or UUID in it, so that it can be pasted. */
#pragma once

#include <stdbool.h>

typedef enum {
    MT_FINE,
    MT_LIMITED, /* memtrace works, at a cost that the text gives */
    MT_UNTRIED, /* the text says what a test would need */
    MT_WRONG,
    MT_OUTCOMES,
} mt_outcome;

void mt_begin_section(const char *title);

void mt_add_result(mt_outcome outcome, const char *subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Prints the last line. False if anything was wrong. */
bool mt_sum_up_checklist(void);

static inline mt_outcome mt_wrong_unless(bool is_right) {
    return is_right ? MT_FINE : MT_WRONG;
}

#pragma once

#include <stdbool.h>

/* While a listener is set it gets each message, since an attach must leave the job's output alone. */
void mt_divert_messages(void (*listener)(const char *text));

/* One line on standard error, in one write, after "memtrace: ". A closed pipe raises no signal. */
void mt_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether the user wants to hear only of trouble. */
bool mt_is_quiet(void);

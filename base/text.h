/* Text for the command. It is interned: equal texts have one pointer, which lasts as long as the program. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* One sentence on the cause and one on the cure; NULL for success. */
typedef const char *mt_error;

/* Thread-safe. NULL gives NULL. */
const char *mt_intern(const char *text);
const char *mt_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A list with one more item, after a comma. Start from "". */
const char *mt_listed(const char *list, const char *item);

/* A path or other text of the user's, made safe to print and to paste into a shell. */
const char *mt_quoted(const char *word);

static inline bool mt_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool mt_ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

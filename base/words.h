/* Wording that the library and the command share, so that their figures and hints read alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char text[24];
} mt_size_text;

/* In binary units: "512 B", "1.50 GiB". Use as mt_size(bytes).text, within one expression. */
mt_size_text mt_size(uint64_t bytes);

/* Quotes a word, if it needs it, so that it can be pasted into a shell. Control characters are escaped. */
const char *mt_shell_word(const char *word, char *out, size_t size);

/* Writes a code point as up to four bytes, and returns their end. */
char *mt_put_utf8(char *out, uint32_t point);

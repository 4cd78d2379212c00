/* Reads the small text files of /proc and /sys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads as much of folder/file as fits. On failure the text is empty. */
bool mt_read_text(const char *folder, const char *file, char *text, size_t size);

/* What follows the key and its blanks, on the line that begins with it; NULL if none does. */
const char *mt_text_after(const char *text, const char *key);

/* The number there, in bytes if it is in kB; 0 if there is none. */
uint64_t mt_number_after(const char *text, const char *key);

/* Reads a file of any length by lines. It allocates nothing, since a job may call exit from a signal
 * handler. Start it as {.file = a descriptor}. */
typedef struct {
    int file;
    size_t start, end;
    char bytes[8192];
} mt_lines;

/* The next line without its newline, or NULL at the end. A line that is too long comes in parts. */
char *mt_next_line(mt_lines *lines);

#include "base/kernel_text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool mt_read_text(const char *folder, const char *file, char *text, size_t size) {
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, file) < (int)sizeof path;
    int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    size_t length = 0;
    if (descriptor >= 0) {
        for (ssize_t got;
             length + 1 < size && (got = read(descriptor, text + length, size - 1 - length)) > 0;)
            length += (size_t)got;
        close(descriptor);
    }
    text[length] = '\0';
    return length > 0;
}

const char *mt_text_after(const char *text, const char *key) {
    for (const char *at = text; (at = strstr(at, key)); at++) {
        const char *rest = at + strlen(key);
        if ((at == text || at[-1] == '\n') && (*rest == ' ' || *rest == '\t'))
            return rest + strspn(rest, " \t");
    }
    return NULL;
}

uint64_t mt_number_after(const char *text, const char *key) {
    const char *digits = mt_text_after(text, key);
    if (!digits)
        return 0;
    char *unit;
    uint64_t number = strtoull(digits, &unit, 10);
    return strncmp(unit, " kB", 3) == 0 ? number << 10 : number;
}

char *mt_next_line(mt_lines *lines) {
    char *newline;
    while (!(newline = memchr(lines->bytes + lines->start, '\n', lines->end - lines->start))) {
        lines->end -= lines->start;
        memmove(lines->bytes, lines->bytes + lines->start, lines->end);
        lines->start = 0;
        ssize_t got = read(lines->file, lines->bytes + lines->end, sizeof lines->bytes - 1 - lines->end);
        if (got <= 0 && lines->end == 0)
            return NULL;
        if (got <= 0)
            lines->bytes[lines->end++] = '\n';
        lines->end += got > 0 ? (size_t)got : 0;
    }
    char *line = lines->bytes + lines->start;
    *newline = '\0';
    lines->start = (size_t)(newline + 1 - lines->bytes);
    return line;
}

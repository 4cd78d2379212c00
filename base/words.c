#include "base/words.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

mt_size_text mt_size(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    mt_size_text size;
    if (bytes < 1024) {
        snprintf(size.text, sizeof size.text, "%u B", (unsigned)bytes);
        return size;
    }
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit >= 2 ? 2 : 1, value, units[unit]);
    return size;
}

static bool is_control(unsigned char byte) {
    return byte < ' ' || byte == 0x7f;
}

const char *mt_shell_word(const char *word, char *out, size_t size) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    if (*word && word[strspn(word, plain)] == '\0') {
        snprintf(out, size, "%s", word);
        return out;
    }
    size_t length = 0;
    out[length++] = '\'';
    for (const unsigned char *next = (const unsigned char *)word; *next && length + 12 < size; next++) {
        if (is_control(*next))
            length += (size_t)sprintf(out + length, "'$'\\x%02x''", *next);
        else if (*next == '\'')
            length += (size_t)sprintf(out + length, "'\\''");
        else
            out[length++] = (char)*next;
    }
    memcpy(out + length, "'", 2);
    return out;
}

char *mt_put_utf8(char *out, uint32_t point) {
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)((trailing ? 0xff80 >> trailing : 0) | point >> 6 * trailing);
    while (trailing-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    return out;
}

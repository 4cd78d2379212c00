#include "base/size.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define LARGEST_SIZE 0x1p50

/* 0 if it is no unit. */
static double unit_size(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (*unit == '\0' || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    const char *rest = unit + 1;
    bool is_decimal = strcasecmp(rest, "b") == 0;
    if (!prefix ||
        !(is_decimal || *rest == '\0' || strcasecmp(rest, "i") == 0 || strcasecmp(rest, "ib") == 0))
        return 0;
    double size = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        size *= is_decimal ? 1000 : 1024;
    return size;
}

/* Not strtod, which follows the job's locale. */
static double read_number(const char **text) {
    double number = 0, scale = 1;
    for (; isdigit((unsigned char)**text); ++*text)
        number = number * 10 + (**text - '0');
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text)
            number += (**text - '0') * (scale /= 10);
    return number;
}

uint64_t mt_read_size(const char *text) {
    text += strspn(text, " ");
    double size = read_number(&text);
    size *= unit_size(text + strspn(text, " "));
    return size >= 1 && size <= LARGEST_SIZE ? (uint64_t)(size + 0.5) : 0;
}

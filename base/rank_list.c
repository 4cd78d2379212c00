#include "base/rank_list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Reads a number and the spaces around it. NULL if there is none. */
static const char *past_number(const char *text, long *number) {
    text += strspn(text, " ");
    char *end;
    *number = strtol(text, &end, 10);
    return isdigit((unsigned char)*text) ? end + strspn(end, " ") : NULL;
}

static bool read_list(const char *list, long lowest, long highest, bool *has_rank) {
    *has_rank = strcmp(list, "all") == 0;
    if (*has_rank)
        return true;
    do {
        long first, last;
        list = past_number(list, &first);
        last = first;
        if (list && *list == '-')
            list = past_number(list + 1, &last);
        if (!list || last < first || (*list && *list != ','))
            return false;
        *has_rank |= first <= highest && last >= lowest;
    } while (*list++);
    return true;
}

bool mt_is_rank_list(const char *list) {
    return read_list(list, 0, 0, &(bool){0});
}

bool mt_list_has_rank(const char *list, long lowest, long highest) {
    bool has_rank;
    return read_list(list, lowest, highest, &has_rank) && has_rank;
}

bool mt_are_all_dormant(void) {
    static const char *const noes[] = {"", "0", "no", "off", "false"};
    const char *setting = getenv(MT_DORMANT_VARIABLE);
    for (size_t i = 0; setting && i < sizeof noes / sizeof *noes; i++)
        if (strcasecmp(setting, noes[i]) == 0)
            return false;
    return setting != NULL;
}

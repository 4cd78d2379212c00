#include "tools/size.h"

#include "base/size.h"
#include "base/text.h"

/* A number without a unit is meant as GiB, or nvidia-smi's MiB. No card has a million of either. */
enum { SMALLEST_BARE_SIZE = 1 << 20, MOST_LIKELY_GIB = 256 };

static mt_error complain_of_unit(const char *option, const char *text) {
    const char *number = text + strspn(text, " ");
    number = mt_format("%.*s", (int)strcspn(number, " "), number);
    return mt_format("%s %s has no unit, so it would mean bytes. Add one, as in %s%s.", option, number,
                     number, mt_read_size(text) <= MOST_LIKELY_GIB ? "GiB" : "MiB");
}

mt_error mt_parse_size(const char *option, const char *text, uint64_t *bytes) {
    *bytes = mt_read_size(text);
    bool is_bare_number = text[strspn(text, "0123456789. ")] == '\0' && mt_read_size(mt_format("%sG", text));
    if (is_bare_number && *bytes < SMALLEST_BARE_SIZE)
        return complain_of_unit(option, text);
    return *bytes ? NULL
                  : mt_format("%s takes a size such as 24GiB, 22.5GB or 500MiB, not %s.", option,
                              mt_quoted(text));
}

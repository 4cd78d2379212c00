#include "tools/spelling.h"

#include "base/list.h"
#include "base/text.h"

#include <ctype.h>

enum { LONGEST = 24, SHORTEST_PREFIX = 3 };

/* In letters added, dropped, changed or swapped with a neighbour. */
static size_t distance_between(const char *a, size_t rows, const char *b, size_t columns) {
    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] =
                i == 0 || j == 0
                    ? i + j
                    : mt_smaller(mt_smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = mt_smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void mt_consider_spelling(mt_nearest_word *nearest, const char *candidate) {
    size_t typed = strlen(nearest->typed), length = strlen(candidate);
    if (typed > LONGEST || length > LONGEST)
        return;
    size_t distance = distance_between(nearest->typed, typed, candidate, length);
    bool is_near =
        distance <= length / 3 || (typed >= SHORTEST_PREFIX && mt_starts_with(candidate, nearest->typed));
    if (is_near && (!nearest->meant || distance < nearest->distance))
        *nearest = (mt_nearest_word){nearest->typed, candidate, distance};
}

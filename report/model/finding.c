#include "report/model/finding.h"

static bool goes_before(const mt_advice *advice, const mt_advice *other) {
    return !advice->is_futile && (other->is_futile || advice->saves > other->saves);
}

void mt_add_advice(mt_finding *finding, mt_advice advice) {
    if (!advice.text || finding->advice_count == MT_MOST_ADVICE)
        return;
    size_t place = finding->advice_count++;
    for (; place > 0 && goes_before(&advice, &finding->advice[place - 1]); place--)
        finding->advice[place] = finding->advice[place - 1];
    finding->advice[place] = advice;
}

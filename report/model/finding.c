#include "report/model/finding.h"

static const struct {
    const char *kind;
    mt_urgency urgency;
} alarms[] = {
    {"oom", MT_FATAL},         {"killed", MT_FATAL},         {"fragmentation", MT_CAUSE_OF_FATAL},
    {"growth", MT_RISING},     {"host_growth", MT_RISING},   {"unused_graph", MT_STEADY},
    {"gc_delayed", MT_STEADY}, {"stray_context", MT_STEADY},
};

enum { ALARMS = sizeof alarms / sizeof *alarms };

static size_t place_of(const mt_finding *finding) {
    size_t place = 0;
    while (place < ALARMS && !mt_is_kind(finding, alarms[place].kind))
        place++;
    return place;
}

mt_urgency mt_urgency_of(const mt_finding *finding) {
    return mt_is_alarm(finding) && !finding->is_minor ? alarms[place_of(finding)].urgency : MT_STEADY;
}

bool mt_is_alarm(const mt_finding *finding) {
    return place_of(finding) < ALARMS;
}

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

/* What every maker and reader of findings shares. */
#pragma once

#include "report/model/model.h"

/* Findings are ranked by this, and then by their bytes. */
typedef enum { MT_FATAL, MT_CAUSE_OF_FATAL, MT_RISING, MT_STEADY } mt_urgency;

mt_urgency mt_urgency_of(const mt_finding *finding);

/* Whether something is wrong. The others explain a job that may be just as it should be. */
bool mt_is_alarm(const mt_finding *finding);

static inline bool mt_is_kind(const mt_finding *finding, const char *kind) {
    return strcmp(finding->kind, kind) == 0;
}

/* Keeps the order. Advice with no text is passed over. */
void mt_add_advice(mt_finding *finding, mt_advice advice);

static inline mt_advice mt_futile_advice(const char *kind, const char *text) {
    return (mt_advice){kind, text, 0, MT_UNKNOWN, true};
}

static inline mt_advice mt_advice_in_words(const char *kind, const char *text) {
    return (mt_advice){kind, text, MT_UNKNOWN, MT_UNKNOWN, false};
}

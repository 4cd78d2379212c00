/* Something that a rule in report/findings noticed, and what to do about it. */
#pragma once

#include "report/model/holder.h"

#define MT_EXPANDABLE_SETTING "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"

/* Findings are ranked by this, and then by their bytes. */
typedef enum { MT_FATAL, MT_CAUSE_OF_FATAL, MT_RISING, MT_WASTE, MT_STEADY } mt_urgency;

/* What all the findings of one rule have in common. */
typedef struct mt_finding_kind {
    const char *name;
    mt_urgency urgency;
    bool is_alarm; /* something is wrong; other findings explain a job that may be just as it should be */
    bool is_of_last_oom; /* so it is shown with that OOM's rank, stacks and picture */
    enum { MT_WITH_FINDINGS, MT_WITH_HOST_TOO, MT_WITH_RANKS_INSTEAD } shown;
    const struct mt_finding_kind *part_of; /* a broader kind that counts the same bytes, or NULL */
} mt_finding_kind;

typedef struct {
    const char *kind, *text;
    int64_t saves, peak; /* the bytes taken off the peak, and the new peak; either may be MT_UNKNOWN */
    bool is_futile;      /* it names a change that will not help */
    const char *setting; /* what to type, or NULL */
    int64_t reserved;    /* the new peak of reserved memory; 0 if it is not predicted */
    const char *action;  /* the text without its figures, or NULL */
    int64_t value;       /* the new batch, length or number of GPUs; or 0 */
    int64_t ram;         /* that it moves to the host */
    bool was_tried;      /* the job was run with it */
} mt_advice;

enum { MT_MOST_ADVICE = 10, MT_MOST_CHANGES = 6 };

/* Changes that make a job fit when they are made together. */
typedef struct {
    mt_advice changes[MT_MOST_CHANGES];
    size_t count;
    int64_t peak, beside; /* of tensors; and what the changes add to the context and libraries */
    bool was_tried;
    const char *remark; /* why it could not be tried, or NULL */
} mt_plan;

typedef MT_LIST(mt_plan) mt_plans;

typedef enum { MT_COSTS_NOTHING, MT_COSTS_TIME, MT_COSTS_RESULT, MT_COSTS_GPUS } mt_cost;

mt_cost mt_cost_of(const mt_advice *advice);

/* "nothing"; and the advice's text with a sentence on that, unless it is nothing. */
const char *mt_cost_name(mt_cost cost);
const char *mt_text_with_cost(const mt_advice *advice);

/* Whether plans have advice of that kind, and so decide if it is enough. */
bool mt_is_kind_in_plans(const char *kind);

/* Free, and so added to any plan that is near the card's limit. */
mt_advice mt_expandable_segments(int64_t peak);

typedef struct mt_gpu mt_gpu;

typedef struct mt_finding {
    const mt_finding_kind *kind;
    const char *text;
    int64_t rank, bytes;
    mt_site site;
    mt_holder holder;                 /* with no path if there is none */
    mt_advice advice[MT_MOST_ADVICE]; /* the largest saving first, and futile advice last */
    size_t advice_count;
    bool is_minor;                  /* so it is ranked by its bytes alone, whatever its kind */
    bool explains_oom;              /* so it comes right after the finding about that OOM */
    const struct mt_finding *cause; /* of an OOM: the finding that explains it, or NULL */
    bool was_survived;              /* the job went on after it, though its kind is fatal */
    const mt_gpu *gpu; /* set only in the report's list, and only for a finding about one device */
} mt_finding;

typedef MT_LIST(mt_finding) mt_findings;

static inline mt_urgency mt_urgency_of(const mt_finding *finding) {
    return finding->explains_oom ? MT_CAUSE_OF_FATAL : finding->is_minor ? MT_STEADY : finding->kind->urgency;
}

/* Inserts advice in order. Advice with no text is ignored. */
void mt_add_advice(mt_finding *finding, mt_advice advice);

/* After the advice that helps, whatever it saves. */
void mt_append_advice(mt_finding *finding, mt_advice advice);

static inline mt_advice mt_futile_advice(const char *kind, const char *text) {
    return (mt_advice){kind, text, 0, MT_UNKNOWN, .is_futile = true};
}

static inline mt_advice mt_advice_in_words(const char *kind, const char *text) {
    return (mt_advice){kind, text, MT_UNKNOWN, .peak = MT_UNKNOWN};
}

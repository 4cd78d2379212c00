#include "trace/abridge/plan.h"

#include "base/list.h"

#define UNKNOWN UINT64_MAX

/* Hundredths of the budget. */
enum { START_SHARE = 15, PEAKS_SHARE = 30, LATEST_SHARE = 30, GAPS_SHARE = 25 };

enum { FIRST_STEPS = 5, STEPS_BEFORE_STEADY = 2, FIRST_OOMS = 2, LAST_OOMS = 4 };

/* In bytes: a gap's begin and end, and each of its totals. */
enum { GAP_SIZE = 20, TOTALS_SIZE = 24, MOST_TIMED_GAPS = 256 };

/* A moment that is kept with its step. */
typedef struct {
    bool is_set;
    bool awaits_work; /* it lies between two steps, and so counts as part of the next */
    uint64_t height, at;
    mt_part step;
} anchor;

enum {
    PEAKS = 0,
    STEADY_PEAKS = PEAKS + MT_MAX_DEVICES,
    OOMS = STEADY_PEAKS + MT_MAX_DEVICES,
    OTHER_OOM = OOMS + FIRST_OOMS + LAST_OOMS,
    HOST_PEAK,
    SHUTDOWN,
    ANCHORS,
};

/* The trace's start, and that of its GPU or its attach. */
enum { STARTS = 2 };
_Static_assert(ANCHORS + STARTS + 1 <= MT_MOST_PARTS, "each may need a part");

typedef struct {
    anchor anchors[ANCHORS];
    bool has_unended;
    uint64_t step_began, ooms;
    mt_part starts[STARTS], *start;
    mt_step_counts counts_at_start;
    uint64_t latest_from, first_latest_step;
} planner;

static void place(planner *planning, size_t index, const mt_scan *scan, uint64_t height) {
    planning->anchors[index] = (anchor){
        true, mt_is_between_steps(&scan->steps), height, scan->offset, {planning->step_began, UNKNOWN}};
    planning->has_unended = true;
}

static void raise_to(planner *planning, size_t index, const mt_scan *scan, uint64_t height) {
    if (height > planning->anchors[index].height)
        place(planning, index, scan, height);
}

static void begin_step(planner *planning, const mt_scan *scan) {
    bool had_unended = planning->has_unended;
    planning->has_unended = false;
    for (anchor *each = planning->anchors; had_unended && each < planning->anchors + ANCHORS; each++) {
        if (each->is_set && each->step.to == UNKNOWN && !each->awaits_work)
            each->step.to = scan->offset;
        planning->has_unended |= each->awaits_work;
        each->awaits_work = false;
    }
    planning->step_began = scan->offset;
    if (scan->offset >= planning->latest_from && !planning->first_latest_step)
        planning->first_latest_step = scan->offset;

    /* The count falls when a better measure of steps first shows. */
    uint64_t steps = mt_steps_in(mt_counts_since(scan->steps.counts, &planning->counts_at_start));
    planning->start->to = steps < FIRST_STEPS ? UNKNOWN : mt_smaller(planning->start->to, scan->offset);
    if (steps <= STEPS_BEFORE_STEADY)
        memset(planning->anchors + STEADY_PEAKS, 0, MT_MAX_DEVICES * sizeof(anchor));
}

static void note_mark(planner *planning, const mt_scan *scan) {
    uint64_t kind = scan->record.mark.kind;
    if (kind == MT_MARK_SHUTDOWN) {
        place(planning, SHUTDOWN, scan, 0);
    } else if (kind == MT_MARK_GPU_BEGINS || kind == MT_MARK_ATTACHED) {
        planning->starts[0].to = mt_smaller(planning->starts[0].to, scan->offset);
        *(planning->start = &planning->starts[1]) = (mt_part){scan->offset, UNKNOWN};
        planning->counts_at_start = scan->steps.counts;
    }
}

static void note(planner *planning, const mt_scan *scan) {
    const mt_record *record = &scan->record;
    if (scan->is_new_tensor) {
        uint64_t allocated = (uint64_t)scan->live.totals[scan->device].allocated;
        raise_to(planning, PEAKS + scan->device, scan, allocated);
        raise_to(planning, STEADY_PEAKS + scan->device, scan, allocated);
    } else if (scan->effect.kind == MT_RAN_OUT) {
        uint64_t nth = planning->ooms++;
        place(planning, OOMS + (nth < FIRST_OOMS ? nth : FIRST_OOMS + nth % LAST_OOMS), scan, 0);
    } else if (record->type == MT_OOM) {
        place(planning, OTHER_OOM, scan, 0);
    } else if (record->type == MT_HOST_SAMPLE) {
        raise_to(planning, HOST_PEAK, scan, mt_host_total(&record->host));
    } else if (record->type == MT_MARK) {
        note_mark(planning, scan);
    }
}

static int by_start(const void *a, const void *b) {
    uint64_t first = ((const mt_part *)a)->from, second = ((const mt_part *)b)->from;
    return (first > second) - (first < second);
}

/* Returns their length in all. */
static uint64_t join(mt_plan *plan) {
    qsort(plan->kept, plan->count, sizeof *plan->kept, by_start);
    size_t joined = 0;
    uint64_t length = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (joined == 0 || plan->kept[i].from > plan->kept[joined - 1].to)
            plan->kept[joined++] = plan->kept[i];
        else if (plan->kept[i].to > plan->kept[joined - 1].to)
            plan->kept[joined - 1].to = plan->kept[i].to;
    }
    plan->count = joined;
    for (size_t i = 0; i < joined; i++)
        length += plan->kept[i].to - plan->kept[i].from;
    return length;
}

/* Whole steps if they fit, and otherwise an equal reach around each moment. */
static void keep_anchors(const planner *planning, uint64_t room, mt_plan *plan) {
    uint64_t reach = room;
    do {
        plan->count = 0;
        for (const anchor *each = planning->anchors; each < planning->anchors + ANCHORS; each++)
            if (each->is_set)
                plan->kept[plan->count++] =
                    (mt_part){each->at - mt_smaller(reach, each->at - each->step.from),
                              mt_smaller(each->step.to, each->at + 1 + reach)};
        reach /= 2;
    } while (join(plan) > room && reach > 0);
}

static void keep_start_and_latest(const planner *planning, uint64_t budget, uint64_t length, mt_plan *plan) {
    for (const mt_part *start = planning->starts; start <= planning->start; start++)
        plan->kept[plan->count++] =
            (mt_part){start->from, mt_smaller(start->to, start->from + budget * START_SHARE / 100)};
    uint64_t step = planning->first_latest_step;
    bool is_enough = step && length - step >= (length - planning->latest_from) / 8;
    plan->kept[plan->count++] = (mt_part){is_enough ? step : planning->latest_from, length};
    join(plan);
}

static void size_gaps(const mt_scan *ended, uint64_t room, mt_plan *plan) {
    uint64_t size = GAP_SIZE;
    for (size_t device = 0; device < MT_MAX_DEVICES; device++)
        size += ended->live.totals[device].allocations ? TOTALS_SIZE : 0;
    uint64_t gaps = room / size + 1;
    /* A power of two, so that earlier gaps join evenly. */
    for (plan->steps_in_gap = 1; mt_steps_in(ended->steps.counts) / plan->steps_in_gap > gaps;)
        plan->steps_in_gap *= 2;
    plan->microseconds_in_gap = ended->record.time / mt_smaller(gaps / 4 + 1, MOST_TIMED_GAPS) + 1;
}

bool mt_make_plan(const mt_source *source, uint64_t budget, mt_plan *plan) {
    mt_scan *scan = mt_scan_begin(source);
    if (!scan)
        return false;
    planner planning = {.starts = {{0, UNKNOWN}},
                        .start = planning.starts,
                        .latest_from =
                            source->length - mt_smaller(source->length, budget * LATEST_SHARE / 100)};
    while (mt_scan_read(scan)) {
        if (scan->begins_step || scan->record.type == MT_GAP_BEGIN || scan->record.type == MT_GAP_END)
            begin_step(&planning, scan);
        mt_scan_apply(scan);
        if (!scan->live.is_in_gap)
            note(&planning, scan);
    }
    keep_anchors(&planning, budget * PEAKS_SHARE / 100, plan);
    keep_start_and_latest(&planning, budget, source->length, plan);
    size_gaps(scan, budget * GAPS_SHARE / 100, plan);
    return mt_scan_end(scan);
}

/* Whether the record changes how all that follows is read. */
static bool is_turning_point(const mt_record *record) {
    uint64_t kind = record->mark.kind;
    return record->type == MT_END ||
           (record->type == MT_MARK && (kind == MT_MARK_SHUTDOWN || kind == MT_MARK_ATTACHED ||
                                        kind == MT_MARK_DETACHED || kind == MT_MARK_GPU_BEGINS));
}

bool mt_is_planned(const mt_plan *plan, const mt_scan *scan, size_t *next) {
    if (scan->live.is_in_gap || scan->record.type == MT_GAP_BEGIN)
        return false;
    while (*next < plan->count && plan->kept[*next].to <= scan->offset)
        ++*next;
    return (*next < plan->count && plan->kept[*next].from <= scan->offset) || is_turning_point(&scan->record);
}

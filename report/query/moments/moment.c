#include "report/query/moments/moment.h"

#include "report/runs/run.h"

#include <ctype.h>

#define RANGE_PREFIX "range:"

enum { FIRST_STEADY_STEP = 3, RANGES_LISTED = 8 };

mt_error mt_parse_moment(const char *text, mt_moment_choice *choice) {
    static const char *const words[] = {[MT_AT_PEAK] = "peak",
                                        [MT_AT_FULLEST] = "fullest",
                                        [MT_AT_STEADY] = "steady",
                                        [MT_AT_OOM] = "oom",
                                        [MT_AT_END] = "end"};
    *choice = (mt_moment_choice){.name = mt_intern(text)};
    for (choice->kind = MT_AT_PEAK; choice->kind < MT_AT_PHASE; choice->kind++)
        if (strcmp(text, words[choice->kind]) == 0)
            return NULL;
    if (mt_starts_with(text, RANGE_PREFIX)) {
        choice->kind = MT_AT_RANGE;
        choice->range = choice->name + strlen(RANGE_PREFIX);
        return NULL;
    }
    char *colon;
    choice->step = strtoull(text, &colon, 10);
    if (!isdigit((unsigned char)*text) || *colon != ':')
        return mt_format("unknown moment %s. Use peak, fullest, steady, oom, end, range:NAME, or STEP:PHASE, "
                         "such as 2:forward.",
                         mt_quoted(text));
    choice->range = mt_intern(colon + 1);
    while (choice->phase < MT_PHASES && strcmp(choice->range, mt_phase_names[choice->phase]) != 0)
        choice->phase++;
    return NULL;
}

static uint64_t last_step(const mt_timeline *timeline) {
    return MT_LAST(timeline->spans)->step;
}

static mt_error locate_steady_peak(const mt_query *query, uint64_t *position) {
    const mt_timeline *timeline = query->timeline;
    if (last_step(timeline) < FIRST_STEADY_STEP)
        return mt_format("steady is the peak from step %d on, and the run ends in step %" PRIu64
                         ". Use --at peak, or record more steps.",
                         FIRST_STEADY_STEP, last_step(timeline));
    const mt_span *first = &timeline->spans.items[MT_COUNT_BELOW(timeline->spans, step, FIRST_STEADY_STEP)];
    mt_changes changes = mt_changes_of(query->index, query->device);
    const mt_index *index = query->index;
    uint64_t event = mt_skip_interval(&index->gaps, mt_skip_interval(&index->host_runs, first->start));
    mt_seek(&changes, mt_smaller(event, index->rows.events - 1) + 1);
    mt_peak highest = {changes.totals.allocated, changes.position};
    MT_EACH_IN_TABLE(peak, timeline->tables, query->facts->phase_peaks) {
        if (peak->position > changes.position && peak->bytes > highest.bytes)
            highest = *peak;
    }
    *position = highest.position;
    return NULL;
}

/* MT_NEVER if the span has none. */
static uint64_t end_of_last_recomputation(const mt_query *query, const mt_span *span) {
    const mt_intervals *all = &query->index->recomputations;
    size_t begun = MT_COUNT_BELOW(*all, since, span->end);
    if (begun == 0 || all->items[begun - 1].until <= span->start)
        return MT_NEVER;
    uint64_t until = mt_smaller(all->items[begun - 1].until, span->end);
    return query->device == MT_HOST_DEVICE ? until : mt_before_host_run(query->index, until);
}

static mt_error locate_phase(const mt_query *query, const mt_moment_choice *choice, uint64_t *position) {
    const mt_timeline *timeline = query->timeline;
    uint64_t ends[MT_PHASES];
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        ends[phase] = MT_NEVER;
    for (size_t i = MT_COUNT_BELOW(timeline->spans, step, choice->step); i < timeline->spans.count; i++) {
        const mt_span *span = &timeline->spans.items[i];
        if (span->step != choice->step || (span->start >= timeline->end && i > 0))
            break;
        if (span->is_left_out)
            continue;
        ends[span->phase] = mt_smaller(span->settled, timeline->end);
        uint64_t recomputed = end_of_last_recomputation(query, span);
        ends[MT_PHASE_RECOMPUTE] = recomputed == MT_NEVER ? ends[MT_PHASE_RECOMPUTE] : recomputed;
    }
    *position = ends[choice->phase];
    if (*position != MT_NEVER)
        return NULL;

    const char *present = "";
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        if (ends[phase] != MT_NEVER)
            present = mt_listed(present, mt_phase_names[phase]);
    if (!*present)
        return mt_format("there is no step %" PRIu64 ". Choose one from 0 to %" PRIu64 ".", choice->step,
                         last_step(timeline));
    return mt_format("step %" PRIu64 " has no %s phase. Choose one of: %s.", choice->step,
                     mt_phase_names[choice->phase], present);
}

/* NULL if the user has no such range. */
static const mt_range_use *find_range(const mt_query *query, const char *name) {
    const mt_range_use *found = NULL;
    MT_EACH(use, query->index->ranges.uses)
        found = strcmp(mt_string(query->trace->reader, use->name), name) == 0 ? use : found;
    return found;
}

static const char *with_ranges(const mt_query *query, const char *list) {
    const mt_ranges *ranges = &query->index->ranges;
    for (size_t i = 0; i < ranges->uses.count && i <= RANGES_LISTED; i++)
        list = mt_listed(list, i < RANGES_LISTED
                                   ? mt_quoted(mt_string(query->trace->reader, ranges->uses.items[i].name))
                                   : "and more");
    return list;
}

static mt_error locate_range_peak(const mt_query *query, const char *name, uint64_t *position) {
    const mt_range_use *range = find_range(query, name);
    if (!range) {
        const char *known = with_ranges(query, "");
        return mt_format("there is no range %s. %s.", mt_quoted(name),
                         *known ? mt_format("Choose one of: %s", known)
                                : "The job marked none with NVTX or record_function");
    }
    size_t row = mt_find_key(&query->facts->range_keys, &range->name, sizeof range->name);
    *position = row == SIZE_MAX ? range->first : query->facts->ranges.items[row].peak.position;
    return NULL;
}

static int by_value(const void *a, const void *b) {
    return mt_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Just before the range last ends in that step. With no steps, the number counts its ends. */
static mt_error locate_range_end(const mt_query *query, const mt_moment_choice *choice, uint64_t name,
                                 uint64_t *position) {
    bool has_steps = query->timeline->source != MT_NO_STEPS;
    MT_LIST(uint64_t) found = {0};
    MT_EACH_IN_TABLE(range, &query->index->tables, query->index->ranges.all) {
        if (range->name != name || range->ended == MT_NEVER || range->is_dropped ||
            mt_is_within(&query->index->gaps, range->ended))
            continue;
        uint64_t end =
            query->device == MT_HOST_DEVICE ? range->ended : mt_before_host_run(query->index, range->ended);
        if (!has_steps || mt_span_at(query->timeline, end)->step == choice->step)
            *MT_APPEND(found) = end;
    }
    MT_SORT(found, by_value);
    uint64_t ends = found.count, wanted = has_steps ? ends : choice->step;
    *position = wanted > 0 && wanted <= ends ? found.items[wanted - 1] : MT_NEVER;
    free(found.items);
    if (*position != MT_NEVER)
        return NULL;
    const char *why = has_steps ? mt_format("does not end in step %" PRIu64, choice->step)
                                : mt_format("ends %" PRIu64 " times, which are counted from 1", ends);
    return mt_format("the range %s %s. For its peak, use --at %s.", mt_quoted(choice->range), why,
                     mt_quoted(mt_format(RANGE_PREFIX "%s", choice->range)));
}

static mt_error check_kept(const mt_timeline *timeline, uint64_t step) {
    mt_step_ranges kept = mt_kept_steps(timeline);
    bool is_kept = step > last_step(timeline);
    MT_EACH(range, kept)
        is_kept |= step >= range->first && step <= range->last;
    mt_error error =
        is_kept ? NULL
                : mt_format("step %" PRIu64 " was summarised to keep the trace small. Choose from steps %s, "
                            "or record with a larger --max-size.",
                            step, mt_step_ranges_words(&kept));
    free(kept.items);
    return error;
}

static mt_error locate_step(const mt_query *query, const mt_moment_choice *choice, uint64_t *position) {
    mt_error left_out = query->index->gaps.count > 0 ? check_kept(query->timeline, choice->step) : NULL;
    if (left_out)
        return left_out;
    const mt_range_use *range = find_range(query, choice->range);
    if (range && (choice->phase == MT_PHASES || query->timeline->source == MT_NO_STEPS))
        return locate_range_end(query, choice, range->name, position);
    if (choice->phase < MT_PHASES)
        return locate_phase(query, choice, position);
    const char *known = "";
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        known = mt_listed(known, mt_phase_names[phase]);
    return mt_format("unknown phase %s. Use one of: %s.", mt_quoted(choice->range),
                     with_ranges(query, known));
}

mt_error mt_locate_moment(const mt_query *query, const mt_moment_choice *choice, uint64_t *position) {
    switch (choice->kind) {
    case MT_AT_PEAK:
        *position = query->facts->peak.position;
        return NULL;
    case MT_AT_FULLEST:
        *position =
            query->facts->fullest.bytes > 0 ? query->facts->fullest.position : query->facts->peak.position;
        return NULL;
    case MT_AT_END:
        *position = query->timeline->end;
        return NULL;
    case MT_AT_OOM:
        if (query->facts->ooms.count == 0)
            return "the job never ran out of GPU memory. Use --at peak.";
        *position = MT_LAST(query->facts->ooms)->event + 1;
        return NULL;
    case MT_AT_STEADY:
        return locate_steady_peak(query, position);
    case MT_AT_RANGE:
        return locate_range_peak(query, choice->range, position);
    default:
        return locate_step(query, choice, position);
    }
}

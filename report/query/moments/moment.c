#include "report/query/moments/moment.h"

#include "report/runs/run.h"

#include <ctype.h>
#include <inttypes.h>

#define RANGE_PREFIX "range:"

enum { FIRST_STEADY_STEP = 3, RANGES_LISTED = 8 };

mt_error mt_parse_moment(const char *text, mt_moment_choice *choice) {
    static const char *const words[] = {
        [MT_AT_PEAK] = "peak", [MT_AT_STEADY] = "steady", [MT_AT_OOM] = "oom", [MT_AT_END] = "end"};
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
        return mt_format(
            "unknown moment %s. Use peak, steady, oom, end, range:NAME, or STEP:PHASE, such as 2:forward.",
            mt_quoted(text));
    choice->range = mt_intern(colon + 1);
    while (choice->phase < MT_PHASES && strcmp(choice->range, mt_phase_names[choice->phase]) != 0)
        choice->phase++;
    return NULL;
}

static uint64_t last_step(const mt_timeline *timeline) {
    return timeline->spans.items[timeline->spans.count - 1].step;
}

static mt_error locate_steady_peak(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                                   uint64_t *position) {
    const mt_span *span = timeline->spans.items;
    if (last_step(timeline) < FIRST_STEADY_STEP)
        return mt_format("steady is the peak from step %d on, and the run ends in step %" PRIu64
                         ". Use --at peak, or record more steps.",
                         FIRST_STEADY_STEP, last_step(timeline));
    while (span->step < FIRST_STEADY_STEP)
        span++;
    int64_t highest = -1;
    mt_replay *replay = mt_replay_begin(trace);
    for (mt_event event; mt_replay_next(replay, &event);) {
        if (event.number >= span->start && !replay->is_in_gap && replay->totals[device].allocated > highest) {
            highest = replay->totals[device].allocated;
            *position = replay->position;
        }
    }
    mt_replay_end(replay); /* The next pass meets any error again, and reports it. */
    return NULL;
}

static mt_error locate_phase(const mt_timeline *timeline, const mt_moment_choice *choice,
                             uint64_t *position) {
    uint64_t ends[MT_PHASES];
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        ends[phase] = MT_NEVER;
    for (size_t i = 0; i < timeline->spans.count; i++) {
        const mt_span *span = &timeline->spans.items[i];
        mt_shed_now_and_then(i);
        if (span->step != choice->step || span->is_left_out || (span->start >= timeline->end && i > 0))
            continue;
        ends[span->phase] = span->settled < timeline->end ? span->settled : timeline->end;
        if (span->last_recompute)
            ends[MT_PHASE_RECOMPUTE] = span->last_recompute;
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

/* 0 if the user has no such range. */
static uint64_t find_range(const mt_trace *trace, const mt_survey *survey, const char *name) {
    for (uint64_t id = mt_definition_count(trace->reader, MT_STRING); id > 0; id--)
        if (survey->ranges[id].count && strcmp(mt_string(trace->reader, id), name) == 0)
            return id;
    return 0;
}

static const char *with_ranges(const mt_trace *trace, const mt_survey *survey, const char *list) {
    size_t listed = 0;
    for (uint64_t id = 1; id <= mt_definition_count(trace->reader, MT_STRING) && listed <= RANGES_LISTED;
         id++)
        if (survey->ranges[id].count)
            list = mt_listed(list,
                             listed++ < RANGES_LISTED ? mt_quoted(mt_string(trace->reader, id)) : "and more");
    return list;
}

static mt_error locate_range_peak(const mt_trace *trace, const mt_survey *survey, unsigned device,
                                  const char *name, uint64_t *position) {
    uint64_t range = find_range(trace, survey, name);
    if (!range) {
        const char *known = with_ranges(trace, survey, "");
        return mt_format("there is no range %s. %s.", mt_quoted(name),
                         *known ? mt_format("Choose one of: %s", known)
                                : "The job marked none with NVTX or record_function");
    }
    const mt_device_survey *surveyed = &survey->devices[device];
    size_t row = mt_find_key(&surveyed->range_index, &range, sizeof range);
    *position = row == SIZE_MAX ? survey->ranges[range].first : surveyed->ranges.items[row].position;
    return NULL;
}

/* Just before the range last ends in that step. With no steps, the number counts its ends. */
static mt_error locate_range_end(const mt_trace *trace, const mt_survey *survey,
                                 const mt_moment_choice *choice, uint64_t range, uint64_t *position) {
    bool has_steps = survey->timeline.source != MT_NO_STEPS;
    uint64_t ends = 0;
    *position = MT_NEVER;
    mt_replay *replay = mt_replay_begin(trace);
    for (mt_event event; mt_replay_next(replay, &event);)
        if (event.record.type == MT_RANGE_END && !replay->is_in_gap && event.range.name == range &&
            (has_steps ? mt_span_of(&survey->timeline, event.number - 1)->step : ++ends) == choice->step)
            *position = event.number;
    mt_replay_end(replay);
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
    for (size_t i = 0; i < kept.count; i++)
        is_kept |= step >= kept.items[i].first && step <= kept.items[i].last;
    mt_error error =
        is_kept ? NULL
                : mt_format("step %" PRIu64 " was summarised to keep the trace small. Choose from steps %s, "
                            "or record with a larger --max-size.",
                            step, mt_step_ranges_words(&kept));
    free(kept.items);
    return error;
}

static mt_error locate_step(const mt_trace *trace, const mt_survey *survey, const mt_moment_choice *choice,
                            uint64_t *position) {
    mt_error left_out = survey->is_abridged ? check_kept(&survey->timeline, choice->step) : NULL;
    if (left_out)
        return left_out;
    uint64_t range = find_range(trace, survey, choice->range);
    if (range && (choice->phase == MT_PHASES || survey->timeline.source == MT_NO_STEPS))
        return locate_range_end(trace, survey, choice, range, position);
    if (choice->phase < MT_PHASES)
        return locate_phase(&survey->timeline, choice, position);
    const char *known = "";
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        known = mt_listed(known, mt_phase_names[phase]);
    return mt_format("unknown phase %s. Use one of: %s.", mt_quoted(choice->range),
                     with_ranges(trace, survey, known));
}

mt_error mt_locate_moment(const mt_trace *trace, const mt_survey *survey, unsigned device,
                          const mt_moment_choice *choice, uint64_t *position) {
    const mt_device_survey *surveyed = &survey->devices[device];
    switch (choice->kind) {
    case MT_AT_PEAK:
        *position = surveyed->peak;
        return NULL;
    case MT_AT_END:
        *position = survey->timeline.end;
        return NULL;
    case MT_AT_OOM:
        if (surveyed->refusals.count == 0)
            return "the job never ran out of GPU memory. Use --at peak.";
        *position = surveyed->refusals.items[surveyed->refusals.count - 1].event + 1;
        return NULL;
    case MT_AT_STEADY:
        return locate_steady_peak(trace, &survey->timeline, device, position);
    case MT_AT_RANGE:
        return locate_range_peak(trace, survey, device, choice->range, position);
    default:
        return locate_step(trace, survey, choice, position);
    }
}

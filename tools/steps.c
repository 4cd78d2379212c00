#include "tools/steps.h"

#include "report/index/survey.h"
#include "report/runs/run.h"
#include "trace/copy.h"

#include <stdio.h>
#include <unistd.h>

/* More than this many backward passes with no update are not micro-batches: the update is compiled. */
enum { MOST_MICRO_BATCHES = 256 };

static const mt_span *last_span(const mt_timeline *timeline) {
    return &timeline->spans.items[timeline->spans.count - 1];
}

static bool may_yet_update(const mt_trace *trace, const mt_timeline *timeline) {
    return timeline->source != MT_STEPS_BY_OPTIMIZER &&
           mt_number_property(trace->reader, "has_optimizer", 0) &&
           (timeline->source != MT_STEPS_BY_BACKWARD || timeline->steps <= MOST_MICRO_BATCHES);
}

mt_progress mt_progress_of(const char *path) {
    mt_progress progress = {0};
    mt_trace trace;
    if (mt_trace_open(path, &trace) != MT_READ_OK)
        return progress;
    mt_survey survey;
    bool is_read = mt_survey_trace(&trace, NULL, &survey) == MT_READ_OK;
    for (unsigned device = 0; is_read && device < survey.devices_end; device++) {
        progress.refusals += survey.devices[device].refusals.count;
        progress.uses_gpu |= survey.devices[device].allocations > 0;
    }
    if (is_read && !may_yet_update(&trace, &survey.timeline)) {
        progress.counts_calls = survey.timeline.source == MT_STEPS_BY_MODULE;
        progress.finished = survey.timeline.steps;
        progress.has_next_begun = last_span(&survey.timeline)->step > progress.finished;
        for (unsigned device = 0; device < survey.devices_end; device++)
            progress.changes += survey.devices[device].changes;
    }
    mt_survey_free(&survey);
    mt_trace_close(&trace);
    return progress;
}

static bool is_of_walk(const mt_record *event) {
    return event->type == MT_LABEL || event->type == MT_PARAMETERS ||
           (event->type == MT_MARK && event->mark.kind == MT_MARK_LABELS);
}

/* With the labels that follow the last step's end, which are still of that step. */
static bool copy_events(const mt_trace *trace, mt_writer *writer, uint64_t count) {
    bool is_before_gpu = trace->began_on_host;
    mt_cursor cursor = {0};
    mt_record event, last = {.type = MT_MARK, .mark = {MT_MARK_DETACHED}};
    for (uint64_t number = 0; mt_next_event(trace->reader, &cursor, &event);) {
        is_before_gpu &= event.type != MT_MARK || event.mark.kind != MT_MARK_GPU_BEGINS;
        if (!is_before_gpu && !mt_is_measurement(event.type) && !mt_is_about_host(event.type) &&
            number++ >= count && !is_of_walk(&event))
            break;
        if (!mt_writer_append(writer, &event))
            break; /* The append below fails too. */
        last.time = event.time;
    }
    mt_cursor_free(&cursor);
    return cursor.status == MT_READ_OK && mt_writer_append(writer, &last);
}

static void replace_with_start(const char *path, const mt_trace *trace, uint64_t events) {
    const char *draft = mt_format("%s.cut", path);
    mt_writer *writer = mt_writer_create(draft, MT_WRITE_BUFFERED);
    if (!writer)
        return;
    bool is_whole = mt_copy_definitions(trace->reader, writer) && copy_events(trace, writer, events) &&
                    mt_writer_flush(writer);
    mt_writer_close(writer);
    if (!is_whole || rename(draft, path) != 0)
        unlink(draft);
}

static bool has_refusal(const mt_survey *survey) {
    for (unsigned device = 0; device < survey->devices_end; device++)
        if (survey->devices[device].refusals.count > 0)
            return true;
    return false;
}

void mt_keep_steps(const char *path, uint64_t steps, bool keeps_ooms) {
    mt_trace trace;
    if (mt_trace_open(path, &trace) != MT_READ_OK)
        return;
    mt_survey survey;
    if (mt_survey_trace(&trace, NULL, &survey) == MT_READ_OK && last_span(&survey.timeline)->step > steps &&
        !may_yet_update(&trace, &survey.timeline) && !(keeps_ooms && has_refusal(&survey)) &&
        mt_reader_lost_events(trace.reader) == 0) {
        const mt_span *first_unwanted = survey.timeline.spans.items;
        while (first_unwanted->step <= steps)
            first_unwanted++;
        replace_with_start(path, &trace, first_unwanted->start);
    }
    mt_survey_free(&survey);
    mt_trace_close(&trace);
}

#include "trace/copy.h"

#include <string.h>

/* Each type refers only to itself and to those before it. */
bool mt_copy_definitions(const mt_reader *reader, mt_writer *writer) {
    for (mt_record_type type = MT_STRING; type < MT_DEFINITIONS_END; type++)
        for (uint64_t id = 1; id <= mt_definition_count(reader, type); id++) {
            mt_record record = {.type = type, .shape.dimensions = MT_MAX_DIMENSIONS};
            if (type == MT_STRING)
                record = (mt_record){type, .string = {mt_string(reader, id), strlen(mt_string(reader, id))}};
            else
                memcpy(record.field, mt_definition(reader, type, id),
                       mt_field_count(&record) * sizeof *record.field);
            if (!mt_writer_append(writer, &record))
                return false;
        }
    return true;
}

/* The labels that follow a step's end are still of that step. */
static bool is_of_walk(const mt_record *event) {
    return event->type == MT_LABEL || event->type == MT_PARAMETERS ||
           (event->type == MT_MARK && event->mark.kind == MT_MARK_LABELS);
}

static bool copy_events(const mt_reader *reader, mt_writer *writer, uint64_t count) {
    mt_cursor cursor = {0};
    mt_record event, last = {.type = MT_MARK, .mark = {MT_MARK_DETACHED}};
    bool is_written = true;
    for (uint64_t number = 0; is_written && mt_next_event(reader, &cursor, &event);) {
        if (!mt_is_measurement(event.type) && number++ >= count && !mt_is_about_host(event.type) &&
            !is_of_walk(&event))
            break;
        is_written = mt_writer_append(writer, &event);
        last.time = event.time;
    }
    mt_cursor_free(&cursor);
    return is_written && cursor.status == MT_READ_OK && mt_writer_append(writer, &last);
}

bool mt_copy_start(const mt_reader *reader, uint64_t events, const char *path) {
    mt_writer *writer = mt_writer_create(path, MT_WRITE_BUFFERED);
    if (!writer)
        return false;
    bool is_whole =
        mt_copy_definitions(reader, writer) && copy_events(reader, writer, events) && mt_writer_flush(writer);
    mt_writer_close(writer);
    return is_whole;
}

#include "report/index/index.h"

#include "report/index/pass.h"

#include <errno.h>

mt_index *mt_new_index(const char *path) {
    mt_index *index = mt_allocate(1, sizeof *index);
    index->path = path;
    return index;
}

/* Abridging keeps every definition and its id, so the file may have been replaced meanwhile. */
static mt_read_status load_definitions_again(mt_index *index) {
    mt_trace_kind kind = index->trace.kind;
    mt_read_status status = mt_trace_open(index->path, 0, &index->trace);
    index->trace.kind = kind;
    for (mt_record_type type = MT_STRING; status == MT_READ_OK && type < MT_DEFINITIONS_END; type++)
        if (mt_definition_count(index->trace.reader, type) < index->definitions[type])
            status = MT_READ_CUT;
    if (status != MT_READ_OK)
        mt_trace_close(&index->trace);
    return status;
}

mt_read_status mt_open_index(mt_index *index) {
    if (index->trace.reader)
        return MT_READ_OK;
    return index->rows.tables ? load_definitions_again(index) : mt_trace_open(index->path, 0, &index->trace);
}

static void empty(mt_index *index) {
    mt_pass_free(index->pass);
    mt_tables_free(&index->tables);
    mt_close_rows(&index->rows, NULL);
    mt_labels_free(&index->labels);
    mt_ranges_free(&index->ranges);
    mt_devices_free(&index->devices);
    mt_host_log_free(&index->host);
    mt_trace_close(&index->trace);
    const char *path = index->path;
    uint64_t beginnings = index->beginnings;
    memset(index, 0, sizeof *index);
    index->path = path;
    index->beginnings = beginnings;
}

static bool can_resume(mt_index *index) {
    mt_trace_kind before = index->trace.kind;
    return mt_trace_refresh(&index->trace) == MT_READ_OK &&
           memcmp(&before, &index->trace.kind, sizeof before) == 0;
}

mt_read_status mt_advance_index(mt_index *index) {
    if (index->pass && !can_resume(index))
        empty(index);
    mt_read_status status = mt_open_index(index);
    if (status != MT_READ_OK)
        return status;
    index->beginnings += !index->pass;
    if (!index->pass)
        index->pass = mt_begin_pass(index);
    mt_resume_pass(index->pass);
    index->timelines[0].is_current = index->timelines[1].is_current = false;
    status = mt_pass_status(index->pass);
    int error = errno;
    if (status != MT_READ_OK)
        empty(index);
    errno = error;
    return status;
}

void mt_finish_index(mt_index *index) {
    mt_end_pass(index->pass);
    index->pass = NULL;
    mt_judge_ending(index);
    mt_complete_devices(index);
    mt_complete_host_log(index);
}

void mt_park_index(mt_index *index) {
    for (mt_record_type type = MT_STRING; index->trace.reader && type < MT_DEFINITIONS_END; type++)
        index->definitions[type] = mt_definition_count(index->trace.reader, type);
    mt_trace_close(&index->trace);
    mt_park_tables(&index->tables);
}

void mt_drop_tables(mt_index *index) {
    mt_tables_free(&index->tables);
    index->has_dropped_tables = true;
}

void mt_index_free(mt_index *index) {
    if (index)
        empty(index);
    free(index);
}

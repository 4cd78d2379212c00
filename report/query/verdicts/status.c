#include "report/query/verdicts/status.h"

/* As in vgpu/python/memtrace_vgpu. A status goes on with a line for each key and value. */
#define STATUS "vgpu:status "
#define ROUTING "vgpu:routing"

static void add_fact(mt_job_status *status, const char *key, const char *value) {
    const struct {
        const char *key;
        mt_sentences *list;
        int64_t *number;
        bool *flag;
    } fields[] = {
        {"applied", .list = &status->applied},   {"lacks", .list = &status->lacks},
        {"awaits", .list = &status->awaits},     {"ran", .list = &status->ran},
        {"untried", .list = &status->untried},   {"left", .number = &status->left},
        {"tokens", .number = &status->tokens},   {"skipped", .number = &status->skipped},
        {"lingers", .flag = &status->lingers},   {"evaluation", .flag = &status->has_evaluated},
        {"save", .flag = &status->has_saved},    {"shortened", .flag = &status->was_shortened},
        {"hollow", .number = &status->hollow},   {"lone", .flag = &status->is_lone_rank},
        {"stages", .flag = &status->has_stages},
    };
    status->ran_out = strcmp(key, "ran_out") == 0 ? value : status->ran_out;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (strcmp(key, fields[i].key) != 0)
            continue;
        if (fields[i].list)
            *MT_APPEND(*fields[i].list) = value;
        else if (fields[i].number)
            *fields[i].number = mt_higher(strtoll(value, NULL, 10), MT_UNKNOWN);
        else
            *fields[i].flag = true;
    }
}

static bool has_evaluated(const mt_timeline *timeline) {
    MT_EACH_SPAN(span, timeline)
        if (span->phase == MT_PHASE_EVAL && span->step > 1 && timeline->source != MT_STEPS_BY_MODULE)
            return true;
    return false;
}

mt_job_status mt_job_status_of(mt_index *index) {
    const mt_reader *reader = index->trace.reader;
    mt_job_status status = {
        .left = MT_UNKNOWN, .tokens = MT_UNKNOWN, .has_evaluated = has_evaluated(mt_main_timeline(index))};
    const char *latest = "";
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_STRING); id++) {
        const char *text = mt_string(reader, id);
        latest = mt_starts_with(text, STATUS) ? text : latest;
        status.routes |= strcmp(text, ROUTING) == 0;
    }
    for (const char *line = strchr(latest, '\n'); line; line = strchr(line, '\n')) {
        int key = (int)strcspn(++line, "\t\n"), whole = (int)strcspn(line, "\n");
        if (key < whole)
            add_fact(&status, mt_format("%.*s", key, line),
                     mt_format("%.*s", whole - key - 1, line + key + 1));
    }
    return status;
}

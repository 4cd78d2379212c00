#include "report/render/html/data.h"

#include "report/model/host.h"
#include "report/render/sentences.h"

enum { ROWS_LISTED = 12, PROCESSES_LISTED = 40, POINTS_DRAWN = 600, NOTES_LISTED = 8, LONGEST_SITE = 200 };

static json_t *figures_json(const mt_host_figures *figures, uint64_t start) {
    return json_pack("[I I I I]", (json_int_t)((figures->time - start) / 1000),
                     (json_int_t)figures->anonymous, (json_int_t)figures->shared,
                     (json_int_t)figures->pinned);
}

/* Each point that is drawn is the highest of those that it stands for. */
static json_t *course_json(const mt_host *host) {
    json_t *points = json_array();
    size_t stride = host->course.count / POINTS_DRAWN + 1;
    for (size_t first = 0; first < host->course.count; first += stride)
        json_array_append_new(
            points, figures_json(mt_highest_sample(host, first, stride), host->course.items[0].time));
    return points;
}

static json_t *site_json(const mt_site_row *row) {
    return json_pack("{sI ss so}", "bytes", (json_int_t)row->bytes, "role", mt_roles[mt_main_role(row)].name,
                     "words", mt_json_shown(mt_fitted(mt_site_words(&row->site), LONGEST_SITE)));
}

static json_t *tensor_json(const mt_tensor_row *row) {
    return json_pack("{sI ss sI so}", "bytes", (json_int_t)row->bytes, "role", mt_roles[row->kind.role].name,
                     "count", (json_int_t)row->count, "words", mt_json_shown(mt_shape_words(&row->kind)));
}

static json_t *process_json(const mt_host_process *process) {
    return json_pack("{sI sI so so sI}", "bytes", (json_int_t)process->max_private, "pid",
                     (json_int_t)process->pid, "rank", mt_json_number(process->rank), "name",
                     mt_json_shown(process->name), "growth", (json_int_t)process->unexplained_growth);
}

static json_t *sentences_json(const mt_host *host) {
    json_t *array = json_array();
    if (mt_startup_sentence(host))
        json_array_append_new(array, mt_json_shown(mt_startup_sentence(host)));
    json_array_append_new(array, mt_json_shown(mt_host_tensors_sentence(host)));
    json_array_append_new(array, mt_json_shown(mt_cache_sentence(host)));
    for (size_t i = 0; i < host->notes.count && i < NOTES_LISTED; i++)
        json_array_append_new(array, mt_json_shown(host->notes.items[i]));
    return array;
}

json_t *mt_host_page_data(const mt_report *report) {
    const mt_host *host = report->host;
    if (!host)
        return json_null();
    uint64_t start = host->course.items[0].time;
    json_t *object = json_object();
    MT_SET("headline", mt_json_shown(mt_host_headline(report)));
    MT_SET("hostname", mt_json_shown(host->hostname));
    MT_SET("limit", json_integer(host->peak.limit));
    MT_SET("swap", json_integer(host->peak.swap));
    MT_SET("peak", figures_json(&host->peak, start));
    MT_SET("steadyFrom", host->steady_from > start
                             ? json_integer((json_int_t)((host->steady_from - start) / 1000))
                             : json_null());
    MT_SET("course", course_json(host));
    MT_SET("sentences", sentences_json(host));
    MT_SET("sites", MT_ARRAY_OF(*MT_FIRST(host->tensors.sites, ROWS_LISTED), site_json));
    MT_SET("tensors", MT_ARRAY_OF(*MT_FIRST(host->tensors.tensors, ROWS_LISTED), tensor_json));
    MT_SET("processes", MT_ARRAY_OF(*MT_FIRST(host->processes, PROCESSES_LISTED), process_json));
    MT_SET("processCount", json_integer((json_int_t)host->processes.count));
    return object;
}

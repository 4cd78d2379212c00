#include "report/render/html/data.h"

#include "report/model/finding.h"
#include "report/render/html/history.h"
#include "report/render/html/host.h"
#include "report/render/json/parts.h"
#include "report/render/sentences.h"

/* So that what does not shrink with a history's budget is bounded too. */
enum {
    GPUS_LISTED = 1024,
    FINDINGS_LISTED = 12,
    LIBRARY_ROWS_LISTED = 32,
    SEGMENTS_DRAWN = 40,
    PARTS_OF_A_SEGMENT = 200,
    SITES_IN_SEGMENTS = 256,
    LONGEST_LOCATION = 200
};

static json_t *sentence_json(const char *const *sentence) {
    return mt_json_shown(*sentence);
}

static const char *location_of(const mt_site *site) {
    return mt_fitted(mt_location_words(&site->at), LONGEST_LOCATION);
}

static json_t *roles_json(const int64_t bytes[MT_ROLES]) {
    json_t *array = json_array();
    for (mt_role role = 0; role < MT_ROLES; role++)
        json_array_append_new(array, json_integer(bytes[role]));
    return array;
}

static json_t *moment_json(const mt_moment *moment) {
    json_t *object = json_object();
    MT_SET("step", json_integer((json_int_t)moment->step));
    MT_SET("phase", json_integer(moment->phase));
    MT_SET("allocated", json_integer(moment->allocated));
    MT_SET("roles", roles_json(moment->roles));
    MT_SET("cache", json_integer(moment->cache));
    MT_SET("libraries", json_integer(moment->libraries));
    MT_SET("context", moment->has_process ? json_integer(moment->context) : json_null());
    MT_SET("unexplained", moment->has_process ? json_integer(moment->unexplained) : json_null());
    MT_SET("others", mt_json_number(moment->other_processes));
    MT_SET("free", mt_json_number(moment->card_free));
    return object;
}

static json_t *library_row_json(const mt_library_row *row) {
    return json_pack("{so ss sb sI so so}", "name", mt_json_shown(row->library), "kind",
                     mt_memory_kind_names[row->kind], "isOnCard", mt_is_on_card(row->kind), "bytes",
                     (json_int_t)row->bytes, "site",
                     mt_json_shown(row->count ? location_of(&row->site) : NULL), "when",
                     mt_json_shown(mt_when_words(row->step, row->phase)));
}

static json_t *libraries_json(const mt_moment *moment) {
    json_t *array = json_array();
    for (size_t i = 0; i < moment->library_rows.count && i < LIBRARY_ROWS_LISTED; i++)
        json_array_append_new(array, library_row_json(&moment->library_rows.items[i]));
    return array;
}

/* Neighbours too small to be told apart are one part, which the largest of them describes. */
static json_t *parts_json(const mt_segment *segment, json_t *sites, mt_keys *site_index) {
    json_t *parts = json_array();
    const mt_placed_block *blocks = segment->blocks.items;
    for (size_t first = 0, end; first < segment->blocks.count; first = end) {
        const mt_placed_block *largest = &blocks[first];
        for (end = first + 1;
             end < segment->blocks.count && blocks[end].offset + blocks[end].size - blocks[first].offset <
                                                segment->size / PARTS_OF_A_SEGMENT;
             end++)
            largest = blocks[end].size > largest->size ? &blocks[end] : largest;
        const char *location = site_index->count < SITES_IN_SEGMENTS ? location_of(&largest->site) : NULL;
        size_t site = mt_json_place_of(location, sites, site_index);
        uint64_t size = blocks[end - 1].offset + blocks[end - 1].size - blocks[first].offset;
        json_array_append_new(parts,
                              json_pack("[I I i I I]", (json_int_t)blocks[first].offset, (json_int_t)size,
                                        largest->role, (json_int_t)site, (json_int_t)(end - first)));
    }
    return parts;
}

static json_t *segments_json(const mt_moment *moment, size_t most) {
    if (moment->segments.count == 0)
        return json_null();
    json_t *drawn = json_array(), *sites = json_array();
    mt_keys site_index = {0};
    for (size_t i = 0; i < moment->segments.count && i < most; i++) {
        const mt_segment *segment = &moment->segments.items[i];
        const char *pin = segment->beside_hole == SIZE_MAX
                              ? NULL
                              : location_of(&segment->blocks.items[segment->beside_hole].site);
        json_array_append_new(drawn, json_pack("{sI sI sb so so}", "size", (json_int_t)segment->size, "hole",
                                               (json_int_t)segment->largest_hole, "isForGraph",
                                               segment->is_for_graph, "pin", mt_json_shown(pin), "parts",
                                               parts_json(segment, sites, &site_index)));
    }
    mt_keys_free(&site_index);
    return json_pack("{so sI sI so so}", "moment", mt_json_shown(moment->name), "count",
                     (json_int_t)moment->segments.count, "cache", (json_int_t)moment->cache, "drawn", drawn,
                     "sites", sites);
}

static json_t *finding_json(const mt_report *report, const mt_finding *finding) {
    json_t *all = json_array();
    for (const mt_advice *advice = finding->advice; advice < finding->advice + finding->advice_count;
         advice++)
        json_array_append_new(
            all, json_pack("{so sb}", "text", mt_json_shown(advice->text), "helps", !advice->is_futile));
    return json_pack("{ss sb so so}", "kind", finding->kind, "isAlarm", mt_is_alarm(finding), "text",
                     mt_json_shown(mt_finding_sentence(report, finding)), "advice", all);
}

/* Its own, and the alarms and hosts' findings that its own do not repeat. Imbalance is shown with the ranks.
 */
static json_t *findings_json(const mt_report *report, const mt_gpu *gpu) {
    json_t *array = json_array();
    for (size_t i = 0; i < report->distinct_findings && json_array_size(array) < FINDINGS_LISTED; i++) {
        const mt_finding *finding = &report->findings.items[i];
        for (size_t k = report->distinct_findings;
             k < report->findings.count && finding->gpu && finding->gpu != gpu; k++)
            if (report->findings.items[k].gpu == gpu && mt_is_kind(&report->findings.items[k], finding->kind))
                finding = &report->findings.items[k];
        if (finding->gpu ? finding->gpu != gpu && !mt_is_alarm(finding) : mt_is_kind(finding, "imbalance"))
            continue;
        json_t *object = finding_json(report, finding);
        MT_SET("isOwn", json_boolean(finding->gpu == gpu));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *caveat_json(const mt_caveat *caveat) {
    return mt_json_shown(caveat->text);
}

static void set_details(json_t *object, const mt_report *report, const mt_gpu *gpu) {
    mt_caveats caveats = mt_caveats_of(report, gpu);
    MT_SET("caveats", MT_ARRAY_OF(caveats, caveat_json));
    free(caveats.items);
    MT_SET("where", mt_json_shown(mt_device_words(report, gpu)));
    MT_SET("facts", mt_json_shown(mt_facts_sentence(gpu)));
    MT_SET("settings", mt_json_shown(mt_settings_sentence(gpu)));
    MT_SET("hostname", mt_json_shown(gpu->hostname));
    MT_SET("pid", mt_json_number(gpu->pid));
    MT_SET("started", json_integer(gpu->started));
    MT_SET("hasSteps", json_boolean(gpu->step_source != MT_NO_STEPS));
    MT_SET("usesTorch", json_boolean(gpu->uses_torch));
    MT_SET("findings", findings_json(report, gpu));
    MT_SET("summary", MT_ARRAY_OF(gpu->summary, sentence_json));
    MT_SET("libraries", libraries_json(&gpu->moment));
    size_t segments =
        gpu == report->lead || gpu == report->out_of_memory ? SEGMENTS_DRAWN : SEGMENTS_DRAWN / 4;
    MT_SET("segments", segments_json(report->has_segments ? &gpu->moment : &gpu->at_last_oom, segments));
    MT_SET("history", mt_history_json(gpu->history));
}

static json_t *gpu_json(const mt_report *report, const mt_gpu *gpu) {
    json_t *object = json_object();
    MT_SET("rank", json_integer(gpu->rank));
    MT_SET("device", mt_json_shown(mt_device_name(gpu)));
    MT_SET("isCpu", json_boolean(mt_is_cpu(gpu)));
    MT_SET("capacity", mt_json_number(gpu->capacity));
    MT_SET("request",
           gpu->ooms.count ? json_integer(gpu->ooms.items[gpu->ooms.count - 1].request) : json_null());
    MT_SET("moment", gpu->has_moment ? moment_json(&gpu->moment) : json_null());
    if (gpu == report->lead)
        MT_SET("leads", json_true());
    if (gpu->history)
        set_details(object, report, gpu);
    return object;
}

static json_t *run_json(const mt_report *report) {
    json_t *object = json_object(), *gpus = json_array();
    for (size_t i = 0; i < report->gpus.count; i++)
        if (i < GPUS_LISTED || report->gpus.items[i].history)
            json_array_append_new(gpus, gpu_json(report, &report->gpus.items[i]));
    MT_SET("name", mt_json_shown(report->run));
    MT_SET("title", mt_json_shown(mt_moment_title(report->lead->moment.name)));
    MT_SET("isVirtual", json_boolean(report->is_virtual));
    MT_SET("imbalance", mt_json_shown(report->imbalance.text));
    MT_SET("hasHostFindings", json_boolean(report->host_findings.count > 0));
    MT_SET("host", mt_host_page_data(report));
    MT_SET("gpuCount", json_integer((json_int_t)report->gpus.count));
    MT_SET("gpus", gpus);
    return object;
}

static json_t *names_json(const char *const *names, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(names[i]));
    return array;
}

json_t *mt_report_page_data(const mt_report *report) {
    json_t *object = json_object();
    MT_SET("version", json_string(MEMTRACE_VERSION));
    MT_SET("prediction", json_string(MT_PREDICTION_NOTICE));
    MT_SET("roles", names_json(mt_role_names, MT_ROLES));
    MT_SET("phases", names_json(mt_phase_names, MT_PHASES));
    MT_SET("runs", json_pack("[o]", run_json(report)));
    return object;
}

json_t *mt_diff_page_data(const mt_diff *diff) {
    json_t *object = mt_report_page_data(diff->a);
    json_array_append_new(json_object_get(object, "runs"), run_json(diff->b));
    MT_SET("diff",
           json_pack("{so so so}", "differences", mt_json_shown(mt_differences_sentence(diff)), "roles",
                     roles_json(diff->roles), "explanation", MT_ARRAY_OF(diff->explanation, sentence_json)));
    return object;
}

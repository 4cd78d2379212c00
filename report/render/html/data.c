#include "report/render/html/data.h"

#include "report/render/sentences.h"

/* Limits on all that is not part of a history, so that the page's size is bounded. */
enum {
    GPUS_LISTED = 1024,
    FINDINGS_LISTED = 12,
    LIBRARY_ROWS_LISTED = 32,
    CACHE_GROUPS_LISTED = 16,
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
    MT_SET("managed", json_integer(moment->managed));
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

static json_t *cache_group_json(const mt_cache_group *group) {
    return json_pack("{sI sI so}", "bytes", (json_int_t)group->bytes, "pending", (json_int_t)group->pending,
                     "whose",
                     mt_json_shown(mt_format("%s%s", mt_cache_words_before_site(group),
                                             mt_fitted(mt_cache_site_words(group), LONGEST_LOCATION))));
}

static json_t *cache_json(const mt_moment *moment, const char *title) {
    if (!mt_is_cache_divided(&moment->cache_groups))
        return json_null();
    return json_pack("{so so}", "title", mt_json_shown(title), "groups",
                     MT_ARRAY_OF(*MT_FIRST(moment->cache_groups, CACHE_GROUPS_LISTED), cache_group_json));
}

/* Unless another moment was asked for, the cache is shown at an OOM, or when the card was fullest. */
static void set_cache(json_t *object, const mt_report *report, const mt_gpu *gpu) {
    const char *name = report->lead->moment.name;
    bool is_default = strcmp(name, "peak") == 0,
         is_fuller = is_default && gpu->has_fullest && !mt_died_of_oom(gpu);
    MT_SET("fullest", is_fuller
                          ? json_pack("{so so}", "headline", mt_json_shown(mt_fullest_headline(report, gpu)),
                                      "text", mt_json_shown(mt_fullest_sentence(gpu)))
                          : json_null());
    MT_SET("cache", is_fuller                           ? cache_json(&gpu->fullest, "Fullest")
                    : is_default && mt_died_of_oom(gpu) ? cache_json(&gpu->at_last_oom, "Out of memory")
                                                        : cache_json(&gpu->moment, mt_moment_title(name)));
}

/* Neighbours too small to be told apart are one part, which the largest of them describes. */
static json_t *parts_json(const mt_segment *segment, json_t *sites, mt_keys *site_keys) {
    json_t *parts = json_array();
    for (size_t first = 0; first < segment->blocks.count;) {
        mt_block_run run = mt_block_run_from(segment, first, segment->size / PARTS_OF_A_SEGMENT);
        const char *location = site_keys->count < SITES_IN_SEGMENTS ? location_of(&run.largest->site) : NULL;
        size_t site = mt_json_index_of(location, sites, site_keys);
        json_array_append_new(parts, json_pack("[I I i I I]", (json_int_t)run.offset, (json_int_t)run.size,
                                               run.largest->role, (json_int_t)site, (json_int_t)run.count));
        first += run.count;
    }
    return parts;
}

static json_t *segments_json(const mt_moment *moment, size_t most) {
    if (moment->segments.count == 0)
        return json_null();
    json_t *drawn = json_array(), *sites = json_array();
    mt_keys site_keys = {0};
    MT_EACH(segment, *MT_FIRST(moment->segments, most)) {
        const char *neighbour = segment->beside_hole == SIZE_MAX
                                    ? NULL
                                    : location_of(&segment->blocks.items[segment->beside_hole].site);
        json_array_append_new(drawn, json_pack("{sI sI sb so so}", "size", (json_int_t)segment->size, "hole",
                                               (json_int_t)segment->largest_hole, "isForGraph",
                                               segment->is_for_graph, "besideHole", mt_json_shown(neighbour),
                                               "parts", parts_json(segment, sites, &site_keys)));
    }
    mt_keys_free(&site_keys);
    return json_pack("{so sI sI so so}", "moment", mt_json_shown(moment->name), "count",
                     (json_int_t)moment->segments.count, "cache", (json_int_t)moment->cache, "drawn", drawn,
                     "sites", sites);
}

static json_t *finding_json(const mt_report *report, const mt_finding *finding) {
    json_t *all = json_array();
    for (const mt_advice *advice = finding->advice; advice < finding->advice + finding->advice_count;
         advice++)
        json_array_append_new(all, json_pack("{so sb}", "text", mt_json_shown(mt_text_with_cost(advice)),
                                             "helps", !advice->is_futile));
    return json_pack("{ss sb so so}", "kind", finding->kind->name, "isAlarm", finding->kind->is_alarm, "text",
                     mt_json_shown(mt_finding_sentence(report, finding)), "advice", all);
}

/* The GPU's own findings, other GPUs' alarms, and the findings that are about no one GPU. */
static json_t *findings_json(const mt_report *report, const mt_gpu *gpu) {
    json_t *array = json_array();
    for (size_t i = 0; i < report->distinct_findings && json_array_size(array) < FINDINGS_LISTED; i++) {
        const mt_finding *finding = mt_finding_for(report, i, gpu);
        bool is_of_other_gpu = finding->gpu && finding->gpu != gpu;
        if ((is_of_other_gpu && !finding->kind->is_alarm) || finding->kind->shown == MT_WITH_RANKS_INSTEAD)
            continue;
        json_t *object = finding_json(report, finding);
        MT_SET("showsOom", json_boolean(finding->gpu == gpu && finding->kind->is_of_last_oom));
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
    MT_SET("hasPhases", json_boolean(mt_knows_phases(gpu)));
    MT_SET("findings", findings_json(report, gpu));
    MT_SET("summary", MT_ARRAY_OF(gpu->summary, sentence_json));
    MT_SET("libraries",
           MT_ARRAY_OF(*MT_FIRST(gpu->moment.library_rows, LIBRARY_ROWS_LISTED), library_row_json));
    set_cache(object, report, gpu);
    size_t segments =
        gpu == report->lead || gpu == report->out_of_memory ? SEGMENTS_DRAWN : SEGMENTS_DRAWN / 4;
    MT_SET("segments",
           segments_json(report->has_segments || (gpu->snapshot && gpu->ooms.count == 0) ? &gpu->moment
                                                                                         : &gpu->at_last_oom,
                         segments));
    MT_SET("history", mt_history_json(gpu->history));
}

static json_t *gpu_json(const mt_report *report, const mt_gpu *gpu) {
    json_t *object = json_object();
    MT_SET("rank", json_integer(gpu->rank));
    MT_SET("device", mt_json_shown(mt_device_name(gpu)));
    MT_SET("isCpu", json_boolean(mt_is_cpu(gpu)));
    MT_SET("capacity", mt_json_number(gpu->capacity));
    MT_SET("request", gpu->ooms.count ? json_integer(MT_LAST(gpu->ooms)->request) : json_null());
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
    MT_SET("title", mt_json_shown(mt_title_of(report->lead)));
    MT_SET("isVirtual", json_boolean(report->is_virtual));
    MT_SET("ranksFinding", report->ranks_finding ? finding_json(report, report->ranks_finding) : json_null());
    MT_SET("hasHostFindings", json_boolean(report->host_findings.count > 0));
    MT_SET("host", mt_host_page_data(report));
    MT_SET("gpuCount", json_integer((json_int_t)report->gpus.count));
    MT_SET("gpus", gpus);
    return object;
}

static json_t *role_table_json(void) {
    json_t *array = json_array();
    for (const mt_role_row *row = mt_roles; row < mt_roles + MT_ROLES; row++)
        json_array_append_new(array, json_pack("{ss si ss ss sb}", "name", row->name, "layer", row->layer,
                                               "colour", row->colour, "meaning", row->meaning, "isWeights",
                                               row->traits & MT_IS_WEIGHTS));
    return array;
}

static json_t *page_json(const mt_report *report) {
    json_t *object = json_object();
    MT_SET("version", json_string(MEMTRACE_VERSION));
    MT_SET("prediction", json_string(MT_PREDICTION_NOTICE));
    MT_SET("roles", role_table_json());
    MT_SET("phases", json_array());
    for (mt_phase phase = 0; phase < MT_PHASES; phase++)
        json_array_append_new(json_object_get(object, "phases"), json_string(mt_phase_names[phase]));
    MT_SET("runs", json_pack("[o]", run_json(report)));
    return object;
}

mt_page mt_render_report_page(const mt_report *report) {
    return mt_page_from(page_json(report));
}

mt_page mt_render_diff_page(const mt_diff *diff) {
    json_t *object = page_json(diff->a);
    json_array_append_new(json_object_get(object, "runs"), run_json(diff->b));
    MT_SET("diff",
           json_pack("{so so so}", "differences", mt_json_shown(mt_differences_sentence(diff)), "roles",
                     roles_json(diff->roles), "explanation", MT_ARRAY_OF(diff->explanation, sentence_json)));
    return mt_page_from(object);
}

#include "report/model/model.h"

#include "base/words.h"
#include "report/model/history.h"
#include "report/model/host.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

const char *const mt_role_names[MT_ROLES] = {
    "master_weights", "optimizer_state", "gradients", "weights_trainable", "weights_frozen", "buffers",
    "communication",  "workspace",       "inputs",    "activations",       "temporaries",    "other",
};

const char *const mt_phase_names[MT_PHASES] = {
    "setup", "data", "forward", "backward", "recompute", "optimizer", "eval", "other",
};

const char *const mt_memory_kind_names[MT_MEMORY_KINDS] = {
    "device", "managed", "pinned", "array", "pool", "virtual", "imported",
};

int mt_largest_first(const void *a, const void *b) {
    return mt_compare(mt_magnitude(*(const int64_t *)b), mt_magnitude(*(const int64_t *)a));
}

size_t mt_rank_roles(const int64_t bytes[MT_ROLES], mt_role order[MT_ROLES]) {
    mt_dtype_row rows[MT_ROLES];
    for (mt_role role = 0; role < MT_ROLES; role++)
        rows[role] = (mt_dtype_row){.bytes = bytes[role], .role = role};
    mt_sort(rows, MT_ROLES, sizeof *rows, mt_largest_first);
    size_t count = 0;
    for (size_t i = 0; i < MT_ROLES; i++) {
        order[i] = rows[i].role;
        count += rows[i].bytes != 0;
    }
    return count;
}

mt_role mt_main_role(const mt_site_row *row) {
    mt_role main = 0;
    for (mt_role role = 1; role < MT_ROLES; role++)
        if (row->bytes < 0 ? row->roles[role] < row->roles[main] : row->roles[role] > row->roles[main])
            main = role;
    return main;
}

int mt_bits_of(const char *dtype) {
    if (dtype && strcmp(dtype, "bool") == 0)
        return 8;
    return dtype ? (int)(strtoul(dtype + strcspn(dtype, "0123456789"), NULL, 10) % 256) : 0;
}

const char *mt_size_words(int64_t bytes) {
    return mt_intern(mt_size(mt_magnitude(bytes)).text);
}

const char *mt_count_words(int64_t count) {
    if (count < 1000)
        return mt_format("%" PRId64, count);
    if (count < 1000000)
        return mt_format("%" PRId64 ",%03" PRId64, count / 1000, count % 1000);
    bool is_billions = count >= 999500000;
    double scaled = (double)count / (is_billions ? 1e9 : 1e6);
    return mt_format("%.*f %s", scaled < 10 ? 2 : scaled < 100 ? 1 : 0, scaled, is_billions ? "B" : "M");
}

const char *mt_step_ranges_words(const mt_step_ranges *ranges) {
    const char *words = "";
    for (size_t i = 0; i < ranges->count; i++) {
        const mt_step_range *range = &ranges->items[i];
        words = mt_format("%s%s%" PRIu64, words,
                          i == 0                  ? ""
                          : i + 1 < ranges->count ? ", "
                                                  : " and ",
                          range->first);
        if (range->last > range->first)
            words = mt_format("%s to %" PRIu64, words, range->last);
    }
    return words;
}

const char *mt_role_words(mt_role role) {
    static const char *const phrases[MT_ROLES] = {
        "master weights",        "optimizer state", "gradients",
        "trainable weights",     "frozen weights",  "buffers",
        "communication buffers", "workspace",       "inputs",
        "activations",           "temporaries",     "other memory",
    };
    return phrases[role];
}

const char *mt_when_words(uint64_t step, mt_phase phase) {
    return phase == MT_PHASE_SETUP ? "setup" : mt_format("step %" PRIu64 ", %s", step, mt_phase_names[phase]);
}

const char *mt_shape_words(const mt_tensor_kind *kind) {
    if (kind->dimensions == MT_UNKNOWN)
        return "of unknown shape";
    const char *sizes = "";
    for (int i = 0; i < kind->dimensions; i++)
        sizes = mt_listed(sizes, mt_format("%" PRIu64, kind->size[i]));
    return mt_format("%s [%s]", kind->dtype ? kind->dtype : "unknown", sizes);
}

static const char *short_path(const char *path) {
    const char *installed = strstr(path, "-packages/");
    if (installed)
        return installed + strlen("-packages/");
    char here[PATH_MAX];
    if (getcwd(here, sizeof here) && mt_starts_with(path, here) && path[strlen(here)] == '/')
        return path + strlen(here) + 1;
    return path;
}

const char *mt_location_words(const mt_frame *frame) {
    if (!frame->file)
        return frame->function ? frame->function : "(no stack)";
    return frame->line ? mt_format("%s:%" PRIu64, short_path(frame->file), frame->line)
                       : short_path(frame->file);
}

const char *mt_site_words(const mt_site *site) {
    const char *words = mt_location_words(&site->at);
    return site->user.file && site->user.file != site->at.file
               ? mt_format("%s (from %s)", words, mt_location_words(&site->user))
               : words;
}

const char *mt_device_name(const mt_gpu *gpu) {
    return mt_is_cpu(gpu) ? "the CPU" : mt_format("GPU %u", gpu->device);
}

static void free_stacks(mt_stacks *stacks) {
    free(stacks->python.items);
    free(stacks->native.items);
}

void mt_segments_free(mt_segments *segments) {
    for (size_t i = 0; i < segments->count; i++)
        free(segments->items[i].blocks.items);
    free(segments->items);
    *segments = (mt_segments){0};
}

void mt_site_rows_free(mt_site_rows *sites) {
    for (size_t i = 0; i < sites->count; i++)
        free_stacks(&sites->items[i].stacks);
    free(sites->items);
}

static void free_moment(mt_moment *moment) {
    mt_site_rows_free(&moment->sites);
    for (size_t i = 0; i < moment->library_rows.count; i++)
        free_stacks(&moment->library_rows.items[i].stacks);
    mt_segments_free(&moment->segments);
    free(moment->library_rows.items);
    free(moment->open_ranges.items);
    free(moment->ranges.items);

    free(moment->modules.items);
    free(moment->module_groups.items);
    free(moment->tensors.items);
    free(moment->dtypes.items);
}

static void free_gpu(mt_gpu *gpu) {
    free(gpu->kept_steps.items);
    for (size_t i = 0; i < gpu->ooms.count; i++)
        free_stacks(&gpu->ooms.items[i].stacks);
    free(gpu->ooms.items);
    free(gpu->findings.items);
    free(gpu->failed_calls.items);
    free(gpu->unseen.items);
    free(gpu->guesses.items);
    free(gpu->ranges.items);
    free(gpu->summary.items);
    free_moment(&gpu->at_last_oom);
    free_moment(&gpu->moment);
    mt_history_free(gpu->history);
}

void mt_gpus_free(mt_gpus *gpus) {
    for (size_t i = 0; i < gpus->count; i++)
        free_gpu(&gpus->items[i]);
    free(gpus->items);
    *gpus = (mt_gpus){0};
}

void mt_report_free(mt_report *report) {
    mt_gpus_free(&report->gpus);
    mt_gpus_free(&report->idle_gpus);
    mt_host_free(report->host);
    free(report->host_findings.items);
    free(report->findings.items);
    free((void *)report->deaths.items);
    free((void *)report->doubts.items);
}

void mt_diff_free(mt_diff *diff) {
    free(diff->differences.items);
    free(diff->sites.items);
    free(diff->modules.items);
    free(diff->module_groups.items);
    free(diff->explanation.items);
}

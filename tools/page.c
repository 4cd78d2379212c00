#include "tools/page.h"

#include "report/query/diffs/diff.h"
#include "report/query/timelines/history.h"
#include "report/render/html/page.h"
#include "report/render/terminal.h"
#include "tools/output.h"

#include <limits.h>

enum {
    LARGEST_PAGE = 5000000,
    MOST_POINTS = 120000,
    FEWEST_POINTS = 8,
    POINTS_FOR_EACH_GROUP = 4,
    GPUS_IN_DETAIL = 8
};

typedef struct {
    mt_gpu *gpu;
    double share; /* of the points */
} detailed_gpu;

typedef struct {
    const mt_report *report;
    const mt_diff *diff; /* NULL for a report's page */
    detailed_gpu gpus[GPUS_IN_DETAIL];
    size_t count;
} page_plan;

static mt_error render_with(const page_plan *plan, size_t points, mt_page *page) {
    for (size_t i = 0; i < plan->count; i++) {
        size_t own = (size_t)((double)points * plan->gpus[i].share) + 1;
        mt_history_budget budget = {own, own / POINTS_FOR_EACH_GROUP + 1,
                                    .with_native = points > MOST_POINTS / 8};
        mt_error error = mt_add_history(plan->gpus[i].gpu, budget);
        if (error)
            return error;
    }
    if (plan->diff)
        mt_align_histories(plan->gpus[0].gpu, plan->gpus[1].gpu);
    *page = plan->diff ? mt_render_diff_page(plan->diff) : mt_render_report_page(plan->report);
    return NULL;
}

static mt_error put_page(FILE *out, void *argument) {
    const mt_page *page = argument;
    fwrite(page->bytes, 1, page->size, out);
    return NULL;
}

/* What a point costs depends on the run, so a page that is too large is made again with fewer. */
static mt_error write_page(const char *path, const page_plan *plan) {
    mt_page page = {0};
    size_t points = MOST_POINTS;
    mt_error error = render_with(plan, points, &page);
    while (!error && page.size > LARGEST_PAGE && points > FEWEST_POINTS) {
        points = (size_t)((double)points * 0.7 * LARGEST_PAGE / (double)page.size);
        free(page.bytes);
        page = (mt_page){0};
        error = render_with(plan, points, &page);
    }
    if (!error)
        error = mt_write_output(path, put_page, &page);
    free(page.bytes);
    return error;
}

typedef struct {
    int64_t claim;
    mt_gpu *gpu;
} contender;

/* The lead gets half of the points, and the one that ran out and the next fullest share the rest. */
mt_error mt_write_report_page(const char *path, mt_report *report) {
    MT_LIST(contender) others = {0};
    for (mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++)
        if (gpu != report->lead && (gpu->allocations > 0 || gpu->ooms.count > 0))
            *MT_APPEND(others) =
                (contender){gpu == report->out_of_memory ? INT64_MAX : gpu->max_allocated, gpu};
    MT_SORT(others, mt_largest_first);
    size_t chosen = others.count < GPUS_IN_DETAIL ? others.count : GPUS_IN_DETAIL - 1;
    page_plan plan = {report, .gpus = {{mt_lead_of(report), chosen ? 0.5 : 1}}, .count = 1};
    for (size_t i = 0; i < chosen; i++)
        plan.gpus[plan.count++] = (detailed_gpu){others.items[i].gpu, 0.5 / (double)chosen};
    free(others.items);
    return write_page(path, &plan);
}

mt_error mt_write_diff_page(const char *path, mt_report *a, mt_report *b, const mt_diff *diff) {
    return write_page(path, &(page_plan){a, diff, {{mt_lead_of(a), 0.5}, {mt_lead_of(b), 0.5}}, 2});
}

mt_error mt_check_page_path(const char *path, bool with_json) {
    if (path && with_json && mt_is_standard_output(path))
        return "--json and the page cannot share standard output. Give --html a file's name.";
    return path ? mt_check_output(path) : NULL;
}

void mt_say_where_page_is(const char *path, bool with_json) {
    char real[PATH_MAX];
    fprintf(with_json ? stderr : stdout, "%sOpen the page in a browser: %s\n",
            with_json ? "memtrace: " : "\n", mt_printable(realpath(path, real) ? real : path));
}

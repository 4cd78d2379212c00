#include "tools/trackers.h"

#include "base/run_folder.h"
#include "report/query/ranks/ranks.h"
#include "report/query/timelines/history.h"
#include "report/render/export/exports.h"

#include <errno.h>
#include <sys/stat.h>

static bool has_work(const mt_report *report, const mt_gpu *gpu) {
    return gpu->max_allocated > 0 && !mt_is_stray(report, gpu);
}

static bool shares_a_rank(const mt_report *report) {
    const mt_gpu *previous = NULL;
    MT_EACH(gpu, report->gpus) {
        if (!has_work(report, gpu))
            continue;
        if (previous && previous->rank == gpu->rank)
            return true;
        previous = gpu;
    }
    return false;
}

static mt_error put_gpus(FILE *out, mt_report *report, void (*put)(FILE *, const mt_gpu *, bool)) {
    bool names_devices = shares_a_rank(report);
    MT_EACH(gpu, report->gpus) {
        if (!has_work(report, gpu))
            continue;
        mt_error error = mt_add_history(gpu, (mt_history_budget){.is_of_steps = true});
        if (error)
            return error;
        put(out, gpu, names_devices);
        mt_history_free(gpu->history);
        gpu->history = NULL;
    }
    return NULL;
}

mt_error mt_export_csv(FILE *out, void *report) {
    mt_begin_csv(out, shares_a_rank(report));
    return put_gpus(out, report, mt_put_csv_steps);
}

mt_error mt_export_tensorboard(FILE *out, void *report) {
    mt_begin_tensorboard(out, report);
    return put_gpus(out, report, mt_put_tensorboard_steps);
}

mt_error mt_check_log_folder(const char *folder) {
    struct stat status;
    if (!*folder || mt_is_standard_output(folder) || (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode)))
        return mt_format("TensorBoard reads a folder, and %s is not one. Name a log folder with -o.",
                         mt_quoted(folder));
    return NULL;
}

/* TensorBoard may follow only a folder's last file by name. This one is dated at the job's start, so that it
 * does not take that place from a file that the job is writing. */
mt_error mt_prepare_event_file(const char *folder, const mt_report *report, const char **path) {
    if (!mt_make_folders(folder, &(bool){false})) {
        const char *cause = strerror(errno);
        return mt_format("cannot write in %s (%s). Name another folder.", mt_quoted(folder), cause);
    }
    const mt_gpu *first = report->gpus.items;
    *path = mt_format("%s%sevents.out.tfevents.%010" PRId64 ".memtrace.%" PRId64 "%s", folder,
                      mt_ends_with(folder, "/") ? "" : "/", mt_earliest_start(report) - 1, first->pid,
                      report->is_of_one_rank ? mt_format(".rank%" PRId64, first->rank) : "");
    return NULL;
}

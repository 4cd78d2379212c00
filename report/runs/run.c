#include "report/runs/run.h"

#include "base/command.h"
#include "base/notes.h"
#include "base/process.h"
#include "base/sandbox_mark.h"
#include "report/runs/packed.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD_HINT "Record a run with: memtrace run -o RUN -- COMMAND"

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool mt_traces_in(const char *folder, mt_paths *traces) {
    /* In a sandbox, a layer may hide the folder that the job's traces went to. */
    char room[PATH_MAX];
    const char *real = mt_real_run_folder(folder, room);
    folder = access(real, F_OK) == 0 ? real : folder;
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    /* Hidden files are the litter of copying, such as macOS's ._NAME. */
    for (const struct dirent *file; (file = readdir(listing));)
        if (file->d_name[0] != '.' && mt_ends_with(file->d_name, MT_TRACE_SUFFIX))
            *MT_APPEND(*traces) =
                mt_format("%s%s%s", folder, mt_ends_with(folder, "/") ? "" : "/", file->d_name);
    closedir(listing);
    MT_SORT(*traces, by_text);
    return true;
}

int64_t mt_failure_of_command(const char *run) {
    char text[8];
    return mt_read_note(run, MT_NOTE_FAILURE, text, sizeof text) ? strtoll(text, NULL, 10) : 0;
}

mt_error mt_explain_lost_preload(const char *run) {
    char program[NAME_MAX + 1];
    return mt_read_note(run, MT_NOTE_LOST_PRELOAD, program, sizeof program)
               ? mt_format("the launch line replaced or cleared LD_PRELOAD, so %s ran without memtrace's "
                           "libraries. " MT_PRELOAD_CURE,
                           mt_quoted(program))
               : NULL;
}

/* NULL if there is none. */
static const char *some_pickle_in(const char *folder) {
    const char *found = NULL;
    DIR *listing = opendir(folder);
    for (const struct dirent *file; listing && !found && (file = readdir(listing));)
        if (mt_ends_with(file->d_name, ".pickle"))
            found = mt_format("%s%s%s", folder, mt_ends_with(folder, "/") ? "" : "/", file->d_name);
    if (listing)
        closedir(listing);
    return found;
}

static mt_error explain_empty_folder(const char *run) {
    mt_error packed = mt_explain_packed_folder(run, false), lost = mt_explain_lost_preload(run);
    if (packed)
        return packed;
    if (lost)
        return mt_format("%s holds no trace: %s", mt_quoted(run), lost);
    int64_t status = mt_failure_of_command(run);
    if (status)
        return mt_format("%s holds no trace: the command exited with status %" PRId64
                         " before it recorded anything. See its own output for the cause.",
                         mt_quoted(run), status);
    const char *pickle = some_pickle_in(run);
    if (pickle)
        return mt_format("%s holds no trace. To read a PyTorch snapshot, name its file, such as %s.",
                         mt_quoted(run), mt_quoted(pickle));
    return mt_format(
        "%s holds no trace (no *" MT_TRACE_SUFFIX " file). A job writes one at its first GPU "
        "allocation or CPU tensor: check that this is the run's folder, that the job used the "
        "GPU or PyTorch, and that no sudo, ssh or container in the launch line dropped LD_PRELOAD.",
        mt_quoted(run));
}

mt_error mt_find_traces(const char *run, mt_paths *traces) {
    if (mt_traces_in(run, traces))
        return traces->count > 0 ? mt_explain_packed_folder(run, true) : explain_empty_folder(run);
    if (errno == ENOENT) {
        mt_error packed = mt_explain_packed_namesake(run);
        return packed ? packed : mt_format("%s does not exist. " RECORD_HINT, mt_quoted(run));
    }
    if (errno != ENOTDIR)
        return mt_read_error(run, MT_READ_SYSTEM_ERROR);
    *MT_APPEND(*traces) = mt_intern(run);
    return NULL;
}

bool mt_has_vanished(const char *path) {
    return lstat(path, &(struct stat){0}) != 0 && errno == ENOENT;
}

uint64_t mt_file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

mt_error mt_read_error(const char *path, mt_read_status status) {
    static const char *const complaints[] = {
        [MT_READ_EMPTY] = "is empty",
        [MT_READ_FOREIGN] = "is not a memtrace trace",
        [MT_READ_NEWER_FORMAT] = "was written by a newer memtrace",
        [MT_READ_CUT] = "is cut short, as by an unfinished copy",
        [MT_READ_DAMAGED] = "is damaged",
        [MT_READ_REPLACED] = "was replaced while it was read",
        [MT_READ_TOO_LARGE] =
            "holds more than a trace may (see docs/trace-format.md), so it is probably damaged",
    };
    if (status == MT_READ_OK)
        return NULL;
    const char *cause = strerror(errno);
    if (status == MT_READ_SYSTEM_ERROR)
        return mt_format("cannot read %s (%s). Check the path and its permissions.", mt_quoted(path), cause);
    mt_error packed = status == MT_READ_FOREIGN ? mt_explain_packed_file(path) : NULL;
    if (packed)
        return packed;
    const char *cure = "Copy it again, or remove it to read the rest of the run.";
    if (status == MT_READ_FOREIGN)
        cure = RECORD_HINT;
    else if (status == MT_READ_NEWER_FORMAT)
        cure = "Upgrade to read it.";
    return mt_format("%s %s. %s", mt_quoted(path), complaints[status], cure);
}

const char *mt_text_of(const mt_reader *reader, uint64_t string) {
    return string ? mt_intern(mt_string(reader, string)) : NULL;
}

int64_t mt_number_property(const mt_reader *reader, const char *key, int64_t fallback) {
    const char *text = mt_property(reader, key);
    return text ? strtoll(text, NULL, 10) : fallback;
}

bool mt_is_from_this_host(const mt_reader *reader) {
    char here[HOST_NAME_MAX + 1] = "";
    const char *there = mt_property(reader, "hostname");
    return there && gethostname(here, sizeof here - 1) == 0 && strcmp(here, there) == 0;
}

bool mt_is_of_worker(const mt_reader *reader) {
    return mt_number_property(reader, "worker", 0) != 0;
}

bool mt_has_exited(const mt_reader *reader) {
    return mt_reader_exit_info(reader)->quick_exit || mt_reader_is_finished(reader);
}

bool mt_is_process_alive(const mt_reader *reader) {
    int64_t started = mt_number_property(reader, "process_start", 0);
    return started > 0 && mt_is_from_this_host(reader) &&
           mt_process_start_time(mt_number_property(reader, "pid", 0)) == (uint64_t)started;
}

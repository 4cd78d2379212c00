#include "tools/output.h"

#include "base/keys.h"
#include "base/text.h"
#include "trace/format.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

bool mt_is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static mt_error cannot_write(const char *path) {
    const char *cure = errno == ENOENT   ? "Make its folder first, or name another file."
                       : errno == EISDIR ? "Name a file in it."
                                         : "Name another file.";
    const char *cause = strerror(errno);
    return mt_format("cannot write %s (%s). %s", mt_quoted(path), cause, cure);
}

/* Through any symbolic link, which a rename would replace. */
static const char *target_of(const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? mt_intern(real) : path;
}

static const char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? mt_format("%.*s/", (int)(slash - path), path) : "./";
}

mt_error mt_check_output(const char *path) {
    if (mt_is_standard_output(path))
        return NULL;
    if (mt_ends_with(target_of(path), MT_TRACE_SUFFIX))
        return mt_format("%s is a trace's name, and traces are never overwritten. Name another file.",
                         mt_quoted(path));
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return cannot_write(path);
    }
    return access(exists ? path : folder_of(path), W_OK) == 0 ? NULL : cannot_write(path);
}

static mt_error write_and_close(FILE *out, const char *path, mt_file_writer *write, void *argument) {
    if (!out)
        return cannot_write(path);
    mt_error error = write(out, argument);
    bool has_failed = fflush(out) != 0 || ferror(out);
    if (has_failed && !error)
        error = cannot_write(path);
    return fclose(out) != 0 && !error ? cannot_write(path) : error;
}

static mode_t usual_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

mt_error mt_write_output(const char *path, mt_file_writer *write, void *argument) {
    if (mt_is_standard_output(path))
        return write(stdout, argument);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return write_and_close(fopen(path, "w"), path, write, argument);

    signal(SIGXFSZ, SIG_IGN); /* So that a limit on file size is an error, which leaves no draft behind. */
    const char *target = target_of(path);
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.memtrace-XXXXXX", folder_of(target));
    int file = mkstemp(draft);
    if (file < 0)
        return cannot_write(path);
    fchmod(file, exists ? status.st_mode & 0777 : usual_mode());
    mt_error error = write_and_close(fdopen(file, "w"), path, write, argument);
    if (!error && rename(draft, target) != 0)
        error = cannot_write(path);
    if (error)
        unlink(draft);
    return error;
}

mt_error mt_cannot_record_to(const char *folder) {
    const char *cause = strerror(errno);
    return mt_format("cannot record to %s (%s). Name a folder that you can write with -o.", mt_quoted(folder),
                     cause);
}

mt_error mt_remove_old_trace(const char *trace, const char *folder, bool force) {
    if (!force)
        return mt_format("%s already holds a run. Name another folder with -o, or add --force to replace it.",
                         mt_quoted(folder));
    return unlink(trace) == 0 || errno == ENOENT
               ? NULL
               : mt_format("cannot remove %s. Name another folder with -o.", mt_quoted(trace));
}

const char *mt_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

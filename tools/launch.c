#include "tools/launch.h"

#include "base/command.h"
#include "base/keys.h"
#include "base/text.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

const char *mt_own_path(void) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = '\0';
    return mt_intern(program);
}

const char *mt_library_path(const char *name) {
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%s", mt_own_path());
    return mt_format("%s/lib/%s", dirname(dirname(program)), name);
}

void mt_extend_path(const char *variable, const char *entry, mt_path_order order) {
    const char *list = getenv(variable);
    if (list && *list)
        entry = order == MT_BEFORE_OTHERS ? mt_format("%s:%s", entry, list) : mt_format("%s:%s", list, entry);
    setenv(variable, entry, 1);
}

mt_error mt_find_library(const char *name, const char **path) {
    *path = mt_library_path(name);
    return access(*path, R_OK) == 0
               ? NULL
               : mt_format(
                     "%s is missing. Install memtrace again, or run scripts/build, which builds every part.",
                     mt_quoted(*path));
}

mt_error mt_preload(const char *name, mt_path_order order) {
    const char *path;
    mt_error error = mt_find_library(name, &path);
    if (error)
        return error;
    if (strchr(path, ':'))
        return mt_format(
            "%s cannot be preloaded, since its path has a colon. Move memtrace to a path without one.",
            mt_quoted(path));
    /* The loader splits LD_PRELOAD at spaces, but not its search path. */
    if (strchr(path, ' ')) {
        const char *slash = strrchr(path, '/');
        mt_extend_path("LD_LIBRARY_PATH", mt_format("%.*s", (int)(slash - path), path), MT_BEFORE_OTHERS);
        path = slash + 1;
    }
    mt_extend_path("LD_PRELOAD", path, order);
    return NULL;
}

void mt_exec_command(char **command) {
    mt_announce_command();
    execvp(command[0], command);
    int error = errno;
    fprintf(stderr,
            "memtrace: cannot run %s (%s). Check its name, and that it is executable and on the PATH.\n",
            mt_quoted(command[0]), strerror(error));
    exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

#include "tools/launch.h"

#include "base/command.h"
#include "base/hash.h"
#include "base/run_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

const char *mt_own_path(void) {
    char program[PATH_MAX] = "";
    return readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? mt_intern(program) : "";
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
    if (access(*path, R_OK) == 0)
        return NULL;
    return mt_format("%s is missing. Install memtrace again, or run scripts/build, which builds every part.",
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

#define SEPARATORS " :"

/* NULL if it cannot be made there. */
static const char *link_in(const char *folder, const char *library) {
    if (folder[0] != '/' || strpbrk(folder, SEPARATORS) || !mt_make_private_folder(folder))
        return NULL;
    folder = mt_format("%s/%016" PRIx64, folder, (uint64_t)XXH3_64bits(library, strlen(library)));
    const char *link = mt_format("%s/" MT_LIBRARY_NAME, folder);
    char target[PATH_MAX] = "";
    bool is_there = mt_make_private_folder(folder) &&
                    (symlink(library, link) == 0 ||
                     (readlink(link, target, sizeof target - 1) > 0 && strcmp(target, library) == 0));
    return is_there ? link : NULL;
}

mt_error mt_print_preload_path(void) {
    const char *library, *home = getenv("HOME");
    mt_error error = mt_find_library(MT_LIBRARY_NAME, &library);
    if (error)
        return error;
    const char *path = library;
    if (strpbrk(library, SEPARATORS)) {
        /* A home is more often shared between nodes. */
        path = home && mt_make_folders(mt_format("%s/.cache", home), &(bool){0})
                   ? link_in(mt_format("%s/.cache/memtrace-links", home), library)
                   : NULL;
        path = path ? path : link_in(mt_format("/tmp/memtrace-links-%ld", (long)geteuid()), library);
    }
    if (!path)
        return mt_format(
            "LD_PRELOAD cannot hold %s, and no link to it could be made. Use memtrace run instead.",
            mt_quoted(library));
    puts(path);
    return NULL;
}

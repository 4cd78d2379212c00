#include "tools/preload_path.h"
#include "base/hash.h"

#include "base/run_folder.h"
#include "base/text.h"
#include "tools/launch.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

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

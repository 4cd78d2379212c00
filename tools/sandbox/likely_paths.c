#include "tools/sandbox/likely_paths.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

/* Each guess takes a few system calls, and a folder of data may hold millions of links. */
enum { MOST_ENTRIES = 256 };

/* For a path that does not exist yet, its nearest existing folder is added. */
static void add_path(mt_paths *paths, const char *path) {
    char real[PATH_MAX];
    if (strlen(path) >= PATH_MAX)
        return;
    for (const char *slash; access(path, F_OK) != 0 && (slash = strrchr(path, '/'));)
        path = mt_format("%.*s", (int)(slash - path), path);
    if (access(path, W_OK) == 0 && realpath(path, real) && real[1])
        *MT_APPEND(*paths) = mt_intern(real);
}

/* The text may be a path, an option or a variable that holds one, or a whole script. */
static void add_paths_in(mt_paths *paths, const char *text) {
    add_path(paths, strchr(text, '=') ? strchr(text, '=') + 1 : text);
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, " \t\n=:,;<>()'\"");
        if (memchr(text, '/', length))
            add_path(paths, mt_format("%.*s", (int)length, text));
    }
}

/* On a cluster, ./checkpoints and ~/scratch are often links to another disk. */
static void add_links_in(mt_paths *paths, const char *folder) {
    DIR *listing = folder ? opendir(folder) : NULL;
    const struct dirent *entry;
    for (int count = 0; listing && count < MOST_ENTRIES && (entry = readdir(listing)); count++)
        if (entry->d_type == DT_LNK)
            add_path(paths, mt_format("%s/%s", folder, entry->d_name));
    if (listing)
        closedir(listing);
}

mt_paths mt_likely_paths(char **command) {
    mt_paths paths = {0};
    add_paths_in(&paths, "./ /tmp /var/tmp /dev/shm");
    for (char **word = command + 1; *word; word++)
        add_paths_in(&paths, *word);
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '/'))
            add_paths_in(&paths, *variable);
    add_links_in(&paths, ".");
    add_links_in(&paths, getenv("HOME"));
    return paths;
}

#include "tools/sandbox/discards.h"

#include "tools/sandbox/layers.h"
#include "tools/sandbox/notes.h"

#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Names of files or folders, wherever they are. */
static const char *const caches[] = {".*",          "__pycache__",  "models--*",
                                     "datasets--*", "spaces--*",    "CACHEDIR.TAG",
                                     "*.lock",      "memtrace-*-*", NULL};

/* Names directly in a folder for temporary files. */
static const char *const temporaries[] = {
    "tmp*",  "torch[_-]*", "torchinductor_*", "torchelastic_*", "pymp-*", "sem.*",
    "psm_*", "__KMP_*",    "ompi.*",          "hsperfdata_*",   NULL};

static const char *refused_litter; /* the first */

typedef struct {
    size_t count;
    const char *example;
    const char *folder; /* the lowest that holds them all; "" for the root */
} tally;

static bool matches(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, FNM_PATHNAME | FNM_LEADING_DIR) != 0)
        patterns++;
    return *patterns;
}

/* The rest of a path below a folder, or else NULL. */
static const char *below(const char *path, const char *folder) {
    return folder && mt_is_within(path, folder) && path[strlen(folder)] ? path + strlen(folder) + 1 : NULL;
}

static bool is_litter(const mt_sandbox *sandbox, const char *path) {
    const char *const folders[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        const char *rest = below(path, folders[i]);
        /* A temporary folder that the user made is not the job's litter. */
        if (rest && matches(rest, temporaries) &&
            access(mt_format("%.*s", (int)(rest - path + (long)strcspn(rest, "/")), path), F_OK) != 0)
            return true;
    }
    const char *rest = below(path, sandbox->here);
    for (const char *slash = rest ? rest - 1 : path; slash; slash = strchr(slash + 1, '/'))
        if (matches(slash + 1, caches))
            return true;
    return false;
}

static const char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return mt_quoted(!slash ? "." : slash == path ? "/" : mt_format("%.*s", (int)(slash - path), path));
}

static void say_refusal(const char *path) {
    mt_say_once(MT_OF_REFUSAL, mt_format("blocked a write to %s. To allow it, add --write %s",
                                         mt_quoted(path), folder_of(path)));
}

void mt_report_refusal(const mt_sandbox *sandbox, const char *path) {
    if (!is_litter(sandbox, path))
        say_refusal(path);
    else if (!refused_litter && !strstr(path, "__pycache__"))
        refused_litter = mt_intern(path);
}

void mt_report_refused_litter(void) {
    if (refused_litter)
        say_refusal(refused_litter);
}

/* Opening a file for writing is enough to copy it into a layer. */
static bool is_unchanged(const char *path, const struct stat *copy) {
    struct stat real;
    return lstat(path, &real) == 0 && real.st_size == copy->st_size && real.st_mode == copy->st_mode &&
           real.st_mtim.tv_sec == copy->st_mtim.tv_sec && real.st_mtim.tv_nsec == copy->st_mtim.tv_nsec;
}

static const char *common_folder(const char *folder, const char *path) {
    while (*folder && !below(path, folder))
        folder = mt_format("%.*s", (int)(strrchr(folder, '/') - folder), folder);
    return folder;
}

/* NULL if the changes are so far apart that one flag would open far more than they need. */
static const char *folder_to_suggest(const mt_sandbox *sandbox, const tally *changes) {
    if (strcmp(changes->folder, sandbox->here) == 0)
        return ".";
    const char *nearby = below(changes->folder, sandbox->here);
    return nearby                                                       ? nearby
           : below(sandbox->here, changes->folder) || !*changes->folder ? NULL
                                                                        : changes->folder;
}

static void count_in_layer(const mt_sandbox *sandbox, char *link, tally *changes) {
    char over[PATH_MAX] = "", path[2 * PATH_MAX];
    if (readlink(link, over, sizeof over - 1) <= 0)
        return;
    link[strlen(link) - strlen(MT_LAYER_LINK)] = '\0';
    FTS *tree = fts_open((char *[]){link, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        /* A character device stands for a file that was removed. */
        if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL &&
            !(entry->fts_info == FTS_DEFAULT && S_ISCHR(entry->fts_statp->st_mode)))
            continue;
        snprintf(path, sizeof path, "%s%s", over, entry->fts_path + strlen(link));
        if (is_litter(sandbox, path) || is_unchanged(path, entry->fts_statp))
            continue;
        const char *nearby = below(path, sandbox->here);
        changes->folder = common_folder(changes->folder ? changes->folder : mt_intern(path), path);
        if (changes->count++ == 0 || (nearby && changes->example[0] == '/'))
            changes->example = mt_intern(nearby ? nearby : path);
    }
    if (tree)
        fts_close(tree);
}

static void say_discards(const char *example, size_t count, const char *folder) {
    const char *others = count > 1 ? mt_format(" and %zu more file%s", count - 1, count > 2 ? "s" : "") : "";
    mt_say_once(MT_OF_DISCARDS,
                mt_format("discarded the job's changes to %s%s. To keep them, add --write %s%s",
                          mt_quoted(example), others, folder ? mt_quoted(folder) : folder_of(example),
                          folder || count == 1 ? "" : ", and likewise for the rest"));
}

void mt_report_discards(const mt_sandbox *sandbox, int ram_store) {
    glob_t links = {0};
    glob(mt_format("/proc/self/fd/%d/*" MT_LAYER_LINK, ram_store), 0, NULL, &links);
    glob(mt_format("%s/*" MT_LAYER_LINK, sandbox->scratch), GLOB_APPEND, NULL, &links);
    tally changes = {.example = ""};
    for (size_t i = 0; i < links.gl_pathc; i++)
        count_in_layer(sandbox, links.gl_pathv[i], &changes);
    globfree(&links);
    if (changes.count > 0)
        say_discards(changes.example, changes.count, folder_to_suggest(sandbox, &changes));
}

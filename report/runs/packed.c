#include "report/runs/packed.h"

#include "trace/format.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *name, *magic;
    size_t magic_at;
    const char *command;
    bool is_archive; /* it holds many files; the others compress one, which may be a tar archive */
} packing;

static const packing packings[] = {
    {"tar", "ustar", 257, "tar -xf", true},
    {"zip", "PK\x03\x04", 0, "unzip", true},
    {"7-Zip", "7z\xbc\xaf\x27\x1c", 0, "7z x", true},
    {"gzip", "\x1f\x8b", 0, "gzip", false},
    {"xz", "\xfd\x37zXZ", 0, "xz", false},
    {"zstd", "\x28\xb5\x2f\xfd", 0, "zstd", false},
    {"bzip2", "BZh", 0, "bzip2", false},
    {"lz4", "\x04\x22\x4d\x18", 0, "lz4", false},
};

static const char *const archive_suffixes[] = {".tar",  ".tgz",     ".tar.gz", ".txz",     ".tar.xz",
                                               ".tzst", ".tar.zst", ".tbz2",   ".tar.bz2", ".zip"};

static const packing *packing_of(const char *path) {
    char head[512] = "";
    struct stat status;
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    bool is_read = read(file, head, sizeof head) > 0;
    close(file);
    for (const packing *each = packings; is_read && each < packings + sizeof packings / sizeof *packings;
         each++)
        if (memcmp(head + each->magic_at, each->magic, strlen(each->magic)) == 0)
            return each;
    return NULL;
}

static bool is_named_as_archive(const char *path) {
    for (size_t i = 0; i < sizeof archive_suffixes / sizeof *archive_suffixes; i++)
        if (mt_ends_with(path, archive_suffixes[i]))
            return true;
    return false;
}

/* From NAME.mtrace.gz, NAME.mtrace; NULL for any other name. */
static const char *unpacked_trace_of(const char *path) {
    const char *suffix = strstr(basename(path), MT_TRACE_SUFFIX ".");
    return suffix ? mt_format("%.*s" MT_TRACE_SUFFIX, (int)(suffix - path), path) : NULL;
}

static const char *unpacking_words(const char *path, const packing *kind) {
    const char *quoted = mt_quoted(path), *trace = unpacked_trace_of(path);
    if (kind->is_archive)
        return mt_format("%s %s", kind->command, quoted);
    if (is_named_as_archive(path))
        return mt_format("tar -xf %s", quoted);
    if (trace)
        return mt_format("%s -dc %s > %s", kind->command, quoted, mt_quoted(trace));
    return mt_format("tar -xf %s, or if it is one trace, %s -dc %s > unpacked" MT_TRACE_SUFFIX, quoted,
                     kind->command, quoted);
}

mt_error mt_explain_packed_file(const char *path) {
    const packing *kind = packing_of(path);
    return kind ? mt_format("%s is still packed (%s). Unpack it first, and name what comes out: %s",
                            mt_quoted(path), kind->name, unpacking_words(path, kind))
                : NULL;
}

mt_error mt_explain_packed_folder(const char *folder, bool has_traces) {
    DIR *listing = opendir(folder);
    if (!listing)
        return NULL;
    const char *trace = NULL, *other = NULL;
    const packing *kind = NULL;
    for (const struct dirent *file; !trace && (file = readdir(listing));) {
        bool is_trace = strstr(file->d_name, MT_TRACE_SUFFIX ".") != NULL;
        /* A checkpoint is a zip archive too, so here the name must agree with the content. */
        if (file->d_name[0] == '.' || !(is_trace || (!has_traces && is_named_as_archive(file->d_name))))
            continue;
        const char *path = mt_format("%s%s%s", folder, mt_ends_with(folder, "/") ? "" : "/", file->d_name);
        if ((kind = packing_of(path)) && (!is_trace || access(unpacked_trace_of(path), F_OK) != 0))
            *(is_trace ? &trace : &other) = path;
    }
    closedir(listing);
    if (trace)
        return mt_format("%s holds traces that are still packed (%s). Unpack each first, as with: %s",
                         mt_quoted(folder), kind->name, unpacking_words(trace, kind));
    return other ? mt_format("%s holds no trace, but %s", mt_quoted(folder), mt_explain_packed_file(other))
                 : NULL;
}

mt_error mt_explain_packed_namesake(const char *run) {
    int length = (int)strlen(run) - mt_ends_with(run, "/");
    for (size_t i = 0; i < sizeof archive_suffixes / sizeof *archive_suffixes; i++) {
        mt_error packed = mt_explain_packed_file(mt_format("%.*s%s", length, run, archive_suffixes[i]));
        if (packed)
            return mt_format("%s does not exist, but %s", mt_quoted(run), packed);
    }
    return NULL;
}

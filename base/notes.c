#include "base/notes.h"

#include "base/kernel_text.h"
#include "base/sandbox_mark.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const names[MT_NOTE_KINDS] = {
    [MT_NOTE_FAILURE] = "exit-status.note",
    [MT_NOTE_LOST_PRELOAD] = "lost-preload.note",
    [MT_NOTE_UNSUPPORTED] = "unsupported.note",
    [MT_NOTE_OOM] = "oom.note",
};

/* A write past the job's limit on file size would kill it with SIGXFSZ. */
static bool may_write(size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

bool mt_find_note(const char *folder, mt_note_kind kind, char path[PATH_MAX]) {
    char room[PATH_MAX];
    return snprintf(path, PATH_MAX, "%s/%s", mt_real_run_folder(folder, room), names[kind]) < PATH_MAX;
}

void mt_write_note(const char *folder, mt_note_kind kind, const char *text) {
    char path[PATH_MAX];
    int file = may_write(strlen(text)) && mt_find_note(folder, kind, path)
                   ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)
                   : -1;
    if (file < 0)
        return;
    if (write(file, text, strlen(text)) < 0)
        unlink(path);
    close(file);
}

bool mt_read_note(const char *folder, mt_note_kind kind, char *text, size_t size) {
    char room[PATH_MAX];
    return mt_read_text(mt_real_run_folder(folder, room), names[kind], text, size);
}

void mt_remove_notes(const char *folder) {
    char path[PATH_MAX];
    for (mt_note_kind kind = 0; kind < MT_NOTE_KINDS; kind++)
        if (mt_find_note(folder, kind, path))
            unlink(path);
}

#include "trace/notes.h"

#include "trace/kernel_text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const names[MT_NOTE_KINDS] = {
    [MT_NOTE_FAILURE] = "exit-status.note",
    [MT_NOTE_LOST_PRELOAD] = "lost-preload.note",
};

/* A write past the job's limit on file size would kill it with SIGXFSZ. */
static bool may_write(size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

void mt_write_note(const char *folder, mt_note_kind kind, const char *text) {
    int place = may_write(strlen(text)) ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (place < 0)
        return;
    int file = openat(place, names[kind], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0) {
        if (write(file, text, strlen(text)) < 0)
            unlinkat(place, names[kind], 0);
        close(file);
    }
    close(place);
}

bool mt_read_note(const char *folder, mt_note_kind kind, char *text, size_t size) {
    return mt_read_text(folder, names[kind], text, size);
}

void mt_remove_notes(const char *folder) {
    int place = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place < 0)
        return;
    for (mt_note_kind kind = 0; kind < MT_NOTE_KINDS; kind++)
        unlinkat(place, names[kind], 0);
    close(place);
}

#include "tools/sandbox/notes.h"

#include "base/text.h"
#include "report/render/terminal.h"

#include <sys/mman.h>

typedef enum { CONNECTION, PUSH, REFUSED_WRITE, DISCARDS, NO_GATEWAY, KINDS } kind;

static bool own_record[KINDS], *is_said = own_record;
static const char *refused_litter;

void mt_prepare_notes(void) {
    void *shared = mmap(NULL, sizeof own_record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    is_said = shared == MAP_FAILED ? own_record : shared;
}

static void say(kind which, const char *text) {
    if (!is_said[which])
        fprintf(stderr, "memtrace vgpu: %s\n", mt_printable(text));
    is_said[which] = true;
}

static const char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return mt_quoted(!slash ? "." : slash == path ? "/" : mt_format("%.*s", (int)(slash - path), path));
}

void mt_note_connection(const char *destination) {
    say(CONNECTION, mt_format("blocked a connection to %s. To allow it, add --network.", destination));
}

void mt_note_push(const char *request) {
    say(PUSH, mt_format("kept %s from the hub. To send it, add --network.", request));
}

void mt_note_refused_write(const char *path) {
    say(REFUSED_WRITE,
        mt_format("blocked a write to %s. To allow it, add --write %s", mt_quoted(path), folder_of(path)));
}

void mt_note_refused_litter(const char *path) {
    if (!refused_litter && !strstr(path, "__pycache__"))
        refused_litter = mt_intern(path);
}

void mt_note_failure(void) {
    if (refused_litter)
        mt_note_refused_write(refused_litter);
}

void mt_note_discards(const char *example, size_t count, const char *folder) {
    const char *others = count > 1 ? mt_format(" and %zu more file%s", count - 1, count > 2 ? "s" : "") : "";
    say(DISCARDS, mt_format("discarded the job's changes to %s%s. To keep them, add --write %s%s",
                            mt_quoted(example), others, folder ? mt_quoted(folder) : folder_of(example),
                            folder || count == 1 ? "" : ", and likewise for the rest"));
}

void mt_note_no_gateway(void) {
    say(NO_GATEWAY, "cannot download from the hub, which takes Python 3.9 or later. Put python3 on the PATH, "
                    "or add --network.");
}

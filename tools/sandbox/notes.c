#include "tools/sandbox/notes.h"

#include "base/text.h"
#include "report/render/terminal.h"

#include <sys/mman.h>

static bool own_record[MT_TOPICS], *is_said = own_record;

void mt_prepare_notes(void) {
    void *shared = mmap(NULL, sizeof own_record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    is_said = shared == MAP_FAILED ? own_record : shared;
}

void mt_say_once(mt_topic which, const char *text) {
    if (!is_said[which])
        fprintf(stderr, "memtrace vgpu: %s\n", mt_printable(text));
    is_said[which] = true;
}

void mt_note_connection(const char *destination) {
    mt_say_once(MT_OF_CONNECTION,
                mt_format("blocked a connection to %s. To allow it, add --network.", destination));
}

/* Notes: small text files in a run's folder, for what no trace can say because no recording process saw it.
 * Writing one takes no lock and allocates nothing, so it is safe after vfork and in a signal handler. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum {
    MT_NOTE_FAILURE,      /* the exit status of the command that memtrace started, which is not 0 */
    MT_NOTE_LOST_PRELOAD, /* the name of a program that was started without memtrace's libraries */
    MT_NOTE_UNSUPPORTED,  /* under `fit`, a call that the virtual GPU refused */
    MT_NOTE_OOM,          /* a rank has had an OOM; once that is answered, the time */
    MT_NOTE_KINDS,
} mt_note_kind;

/* The path leads to the real folder, even in the virtual GPU's sandbox. False if it is too long. */
bool mt_find_note(const char *folder, mt_note_kind kind, char path[PATH_MAX]);

/* Only the first note of each kind is kept. Does nothing if the folder does not exist. */
void mt_write_note(const char *folder, mt_note_kind kind, const char *text);

/* False if there is none. */
bool mt_read_note(const char *folder, mt_note_kind kind, char *text, size_t size);

void mt_remove_notes(const char *folder);

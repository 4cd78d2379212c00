/* What the guardian tells the user: each kind of thing once, with the flag that would have allowed it. */
#pragma once

#include <stddef.h>

/* Before any guardian starts, so that the two runs of one `fit` do not repeat each other. */
void mt_prepare_notes(void);

void mt_note_connection(const char *destination);
void mt_note_push(const char *request);
void mt_note_refused_write(const char *path);
void mt_note_discards(const char *example, size_t count, const char *folder);
void mt_note_no_gateway(void);

/* Most jobs manage without a cache that they cannot write, so that is reported only if the command fails. */
void mt_note_refused_litter(const char *path);
void mt_note_failure(void);

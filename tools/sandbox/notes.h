/* What the guardian tells the user: each kind of thing once, with the flag that would have allowed it. */
#pragma once

typedef enum {
    MT_OF_CONNECTION,
    MT_OF_PUSH,
    MT_OF_REFUSAL,
    MT_OF_DISCARDS,
    MT_OF_GATEWAY,
    MT_TOPICS
} mt_topic;

/* Before any guardian starts, so that the two runs of one `fit` do not repeat each other. */
void mt_prepare_notes(void);

void mt_say_once(mt_topic which, const char *text);
void mt_note_connection(const char *destination);

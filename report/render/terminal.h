/* Text for terminals. The user's text is only ever shown: it cannot move the cursor or set a colour. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *out;
    int width;
    bool has_colour, has_blocks;
} mt_terminal;

typedef enum { MT_PLAIN, MT_BOLD, MT_DIM, MT_RED, MT_GREEN, MT_BLUE } mt_style;

/* Colour only on a terminal and without NO_COLOR; block characters only in a UTF-8 locale. */
mt_terminal mt_terminal_for(FILE *out);

/* These return interned text. */

/* With each byte that is not UTF-8 written as \xNN. */
const char *mt_valid_utf8(const char *text);

/* The same, and with control characters escaped. */
const char *mt_printable(const char *text);

/* Printable and within that many columns. The end is kept: it is the telling part of a path or a name. */
const char *mt_fitted(const char *text, int width);

int mt_columns(const char *printable);

/* Steps over one character and returns its width. */
int mt_next_character(const char **printable);

/* These write. */

void mt_put(const mt_terminal *terminal, mt_style style, const char *printable);

/* Followed by spaces, up to that width. */
void mt_put_cell(const mt_terminal *terminal, mt_style style, const char *printable, int width);

/* Any text, wrapped at spaces, with a final newline. NULL writes nothing. */
void mt_put_paragraph(const mt_terminal *terminal, mt_style style, const char *text);

/* The same, as an item of a list. */
void mt_put_item(const mt_terminal *terminal, mt_style style, const char *text);

/* The part of a bar that is filled. */
const char *mt_bar(const mt_terminal *terminal, double fraction, int width);

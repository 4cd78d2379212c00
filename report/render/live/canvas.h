/* Lines of text within a window, for a screen or a stream. What does not fit is left out. Nothing is
 * interned that changes from frame to frame, since a view may stay open for weeks. */
#pragma once

#include "report/model/role.h"

#include <stdbool.h>

/* A role's ink is MT_INK_OF_ROLE plus the role. */
enum { MT_INK_PLAIN, MT_INK_BOLD, MT_INK_DIM, MT_INK_ALARM, MT_INK_OF_ROLE };

typedef struct mt_canvas {
    int width, height;
    bool has_blocks;       /* the locale is UTF-8 */
    bool has_role_colours; /* without them, roles are told apart by letters */

    /* Given text in order of row and then column, with no blanks at its end. */
    void (*put)(struct mt_canvas *canvas, int ink, const char *text, int size);
    int row, column;
} mt_canvas;

/* The text must be printable. */
void mt_draw(mt_canvas *canvas, int ink, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The same, wrapped at spaces over at most that many lines, and ending the last. */
void mt_draw_wrapped(mt_canvas *canvas, int ink, int most_lines, const char *printable);

static inline void mt_end_line(mt_canvas *canvas) {
    canvas->row++;
    canvas->column = 0;
}

static inline int mt_rows_left(const mt_canvas *canvas) {
    return canvas->height - canvas->row;
}

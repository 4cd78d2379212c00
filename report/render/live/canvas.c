#include "report/render/live/canvas.h"

#include "base/memory.h"
#include "report/render/terminal.h"

#include <stdarg.h>

enum { INDENT = 2 };

/* The bytes of the text that fit in so many columns, which are replaced by those that they take. */
static int fit(const char *text, int *columns) {
    const char *end = text;
    int taken = 0;
    for (const char *next = end; *next; end = next) {
        int width = mt_next_character(&next);
        if (taken + width > *columns)
            break;
        taken += width;
    }
    *columns = taken;
    return (int)(end - text);
}

static void keep_ascii(char *text) {
    char *out = text;
    for (; *text; text++)
        if ((*text & 0xc0) != 0x80)
            *out++ = (char)(*text & 0x80 ? '?' : *text);
    *out = '\0';
}

void mt_draw(mt_canvas *canvas, int ink, const char *format, ...) {
    if (canvas->row >= canvas->height || canvas->column >= canvas->width)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        mt_out_of_memory();
    va_end(arguments);
    if (!canvas->has_blocks)
        keep_ascii(text);
    int columns = canvas->width - canvas->column, size = fit(text, &columns), end = canvas->column + columns;
    end = text[size] ? canvas->width : end;
    while (size > 0 && text[size - 1] == ' ')
        size--;
    if (size > 0)
        canvas->put(canvas, ink, text, size);
    canvas->column = end;
    free(text);
}

void mt_draw_wrapped(mt_canvas *canvas, int ink, int most_lines, const char *printable) {
    for (int line = 1; *printable && line <= most_lines; line++) {
        canvas->column += line > 1 ? INDENT : 0;
        int size = fit(printable, &(int){canvas->width - canvas->column});
        const char *space =
            printable[size] && line < most_lines ? memrchr(printable, ' ', (size_t)size + 1) : NULL;
        size = space ? (int)(space - printable) : size;
        mt_draw(canvas, ink, "%.*s", size, printable);
        mt_end_line(canvas);
        printable += size + (space != NULL);
    }
}

#include "report/render/terminal.h"

#include "base/keys.h"
#include "base/text.h"

#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { NARROWEST = 80, UNKNOWN_WIDTH = 100, WIDEST = 120 };

mt_terminal mt_terminal_for(FILE *out) {
    struct winsize window;
    bool is_terminal = ioctl(fileno(out), TIOCGWINSZ, &window) == 0;
    int width = is_terminal && window.ws_col ? window.ws_col : UNKNOWN_WIDTH;
    const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
    return (mt_terminal){
        .out = out,
        .width = width < NARROWEST ? NARROWEST
                 : width > WIDEST  ? WIDEST
                                   : width,
        .has_colour = is_terminal && !(no_colour && *no_colour) && kind && strcmp(kind, "dumb") != 0,
        .has_blocks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
    };
}

/* The length of the character at the start, or 0 if it is not UTF-8. The locale may not be UTF-8. */
static size_t decode(const char *text, uint32_t *point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = bytes[0] < 0x80   ? 1
                    : bytes[0] < 0xc0 ? 0
                    : bytes[0] < 0xe0 ? 2
                    : bytes[0] < 0xf0 ? 3
                    : bytes[0] < 0xf8 ? 4
                                      : 0;
    *point = length > 1 ? bytes[0] & (0x7fU >> length) : bytes[0];
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool is_character =
        *point >= smallest[length] && *point <= 0x10ffff && (*point < 0xd800 || *point > 0xdfff);
    return is_character ? length : 0;
}

/* Includes the characters that reverse the direction of text. */
static bool is_control(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point < 0xa0) || (point >= 0x202a && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

static const char *escape(const char *text, bool controls_too) {
    char *escaped = mt_allocate(4 * strlen(text) + 1, 1), *out = escaped;
    while (*text) {
        uint32_t point;
        size_t length = decode(text, &point);
        if (length == 0 || (controls_too && is_control(point))) {
            out += sprintf(out, "\\x%02x", (unsigned char)*text++);
        } else {
            out = mempcpy(out, text, length);
            text += length;
        }
    }
    const char *interned = mt_intern(escaped);
    free(escaped);
    return interned;
}

const char *mt_valid_utf8(const char *text) {
    return escape(text, false);
}

const char *mt_printable(const char *text) {
    return escape(text, true);
}

int mt_next_character(const char **printable) {
    uint32_t point;
    size_t length = decode(*printable, &point);
    *printable += length ? length : 1;
    int width = wcwidth((wchar_t)point);
    return width < 0 ? 1 : width;
}

int mt_columns(const char *printable) {
    int columns = 0;
    while (*printable)
        columns += mt_next_character(&printable);
    return columns;
}

const char *mt_fitted(const char *text, int width) {
    const char *rest = mt_printable(text);
    int columns = mt_columns(rest);
    if (columns <= width)
        return rest;
    while (*rest && columns > width - 3)
        columns -= mt_next_character(&rest);
    const char *folder = strchr(rest, '/');
    return mt_format("...%s", folder ? folder : rest);
}

void mt_put(const mt_terminal *terminal, mt_style style, const char *printable) {
    static const char *const codes[] = {
        [MT_BOLD] = "1", [MT_DIM] = "2", [MT_RED] = "31", [MT_GREEN] = "32", [MT_BLUE] = "34"};
    if (terminal->has_colour && style != MT_PLAIN)
        fprintf(terminal->out, "\033[%sm%s\033[0m", codes[style], printable);
    else
        fputs(printable, terminal->out);
}

void mt_put_cell(const mt_terminal *terminal, mt_style style, const char *printable, int width) {
    int padding = width - mt_columns(printable);
    mt_put(terminal, style, printable);
    fprintf(terminal->out, "%*s", padding > 0 ? padding : 0, "");
}

/* A line does not break between a number and its unit. */
static bool can_break_at(const char *space, const char *line) {
    bool follows_digit = space > line && space[-1] >= '0' && space[-1] <= '9';
    return *space == ' ' && !(follows_digit && space[1] >= 'A' && space[1] <= 'Z');
}

/* The first line begins with the mark, and the rest with as many spaces. */
static void put_wrapped(const mt_terminal *terminal, mt_style style, const char *mark, const char *text) {
    int indent = (int)strlen(mark), width = terminal->width - indent;
    for (const char *line = mt_printable(text); *line; mark = "") {
        const char *end = line, *last_break = NULL;
        for (int columns = 0; *end && (columns <= width || !last_break); columns += mt_next_character(&end))
            if (can_break_at(end, line))
                last_break = end;
        if (last_break && mt_columns(line) > width)
            end = last_break;
        mt_put(terminal, style, mt_format("%*s%.*s", indent, mark, (int)(end - line), line));
        fputc('\n', terminal->out);
        line = *end ? end + 1 : end;
    }
}

void mt_put_paragraph(const mt_terminal *terminal, mt_style style, const char *text) {
    put_wrapped(terminal, style, "", text ? text : "");
}

void mt_put_item(const mt_terminal *terminal, mt_style style, const char *text) {
    put_wrapped(terminal, style, "  - ", text);
}

const char *mt_bar(const mt_terminal *terminal, double fraction, int width) {
    static const char *const partial[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int eighths = fraction > 0 ? (int)((fraction < 1 ? fraction : 1) * width * 8 + 0.5) : 0;
    const char *bar = "";
    for (int i = 0; i < (terminal->has_blocks ? eighths : eighths + 4) / 8; i++)
        bar = mt_format("%s%s", bar, terminal->has_blocks ? "█" : "#");
    return terminal->has_blocks ? mt_format("%s%s", bar, partial[eighths % 8]) : bar;
}

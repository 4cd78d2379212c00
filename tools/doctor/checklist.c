#include "tools/doctor/checklist.h"

#include "base/keys.h"
#include "base/text.h"
#include "report/render/terminal.h"

#include <stdarg.h>

enum { MARK_WIDTH = 8, SUBJECT_WIDTH = 16, LINE_WIDTH = 110, INDENT = 2 + MARK_WIDTH + SUBJECT_WIDTH };

static unsigned counts[MT_OUTCOMES];

void mt_begin_section(const char *title) {
    const mt_terminal terminal = mt_terminal_for(stdout);
    putchar('\n');
    mt_put(&terminal, MT_BOLD, mt_printable(title));
    putchar('\n');
    fflush(stdout);
}

static const char *without_home(const char *text) {
    const char *home = getenv("HOME");
    if (!home || strlen(home) < 2)
        return text;
    const char *prefix = mt_format("%s/", home);
    for (const char *at; (at = strstr(text, prefix));)
        text = mt_format("%.*s~/%s", (int)(at - text), text, at + strlen(prefix));
    return text;
}

static void put_wrapped(const char *text) {
    for (int column = INDENT; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        bool breaks = column > INDENT && column + 1 + length > LINE_WIDTH;
        if (breaks)
            column = printf("\n%*s", INDENT, "") - 1;
        column += printf("%s%.*s", column > INDENT ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

void mt_add_result(mt_outcome outcome, const char *subject, const char *format, ...) {
    static const char *const marks[] = {"ok", "gap", "untried", "FAILED"};
    static const mt_style styles[] = {MT_GREEN, MT_BLUE, MT_DIM, MT_RED};
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    counts[outcome]++;
    const mt_terminal terminal = mt_terminal_for(stdout);
    fputs("  ", stdout);
    mt_put_cell(&terminal, styles[outcome], marks[outcome], MARK_WIDTH);
    mt_put_cell(&terminal, MT_PLAIN, subject, SUBJECT_WIDTH);
    put_wrapped(mt_printable(without_home(text)));
    fflush(stdout);
}

bool mt_sum_up_checklist(void) {
    printf("\n%u ok, %u with a gap, %u untried, %u failed.%s\n", counts[MT_FINE], counts[MT_LIMITED],
           counts[MT_UNTRIED], counts[MT_WRONG],
           counts[MT_WRONG] ? " If you report a bug, please include all of this." : "");
    return counts[MT_WRONG] == 0;
}

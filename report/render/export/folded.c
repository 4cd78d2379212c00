/* One line for each stack and role, as flamegraph.pl and speedscope read them. */
#include "report/render/export/exports.h"
#include "report/render/terminal.h"

#include <inttypes.h>

/* A semicolon would end the frame. */
static void put_text(FILE *out, const char *text) {
    for (text = mt_printable(text); *text; text++)
        if (*text == ';')
            fputs("\\x3b", out);
        else
            fputc(*text, out);
}

static void put_stack(FILE *out, const mt_call_tree *tree, uint32_t stack) {
    MT_LIST(const mt_frame *) frames = {0};
    for (; stack; stack = tree->calls.items[stack - 1].caller)
        *MT_APPEND(frames) = &tree->frames.items[tree->calls.items[stack - 1].frame - 1].frame;
    for (size_t i = frames.count; i-- > 0;) {
        const mt_frame *frame = frames.items[i];
        const char *function = frame->function ? frame->function : "?";
        put_text(out, frame->file ? mt_format("%s (%s)", function, mt_location_words(frame)) : function);
        fputc(';', out);
    }
    free(frames.items);
}

void mt_put_folded_stacks(FILE *out, const mt_call_tree *stacks, const mt_stack_rows *rows) {
    MT_EACH(row, *rows) {
        put_stack(out, stacks, row->stack);
        fprintf(out, "[%s] %" PRId64 "\n", mt_roles[row->role].name, row->bytes);
    }
}

/* One line for each stack and role, as flamegraph.pl and speedscope read them. */
#include "report/query/timelines/history.h"
#include "report/render/export/exports.h"
#include "report/render/terminal.h"

#include <inttypes.h>

typedef struct {
    int64_t bytes;
    uint32_t stack;
    mt_role role;
} line;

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

mt_error mt_export_folded(FILE *out, mt_report *report) {
    mt_gpu *gpu = mt_lead_of(report);
    mt_error error = mt_add_history(gpu, (mt_history_budget){.groups = SIZE_MAX});
    if (error)
        return error;
    /* The history has the one moment, so its changes are all that is live. */
    const mt_history *history = gpu->history;
    MT_LIST(line) lines = {0};
    mt_keys index = {0};
    for (size_t i = 0; i < history->changes.count; i++) {
        const mt_group *group = &history->groups.items[history->changes.items[i].group];
        const uint32_t key[] = {group->stack, group->kind.role};
        line *row = MT_ROW(lines, index, key);
        *row = (line){row->bytes + history->changes.items[i].bytes, group->stack, group->kind.role};
    }
    MT_SORT(lines, mt_largest_first);
    for (size_t i = 0; i < lines.count; i++) {
        put_stack(out, &history->stacks, lines.items[i].stack);
        fprintf(out, "[%s] %" PRId64 "\n", mt_role_names[lines.items[i].role], lines.items[i].bytes);
    }
    mt_keys_free(&index);
    free(lines.items);
    return NULL;
}

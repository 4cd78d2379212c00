#include "report/render/text/parts.h"
#include "report/render/text/text.h"

enum { WIDEST_HALF_BAR = 16 };

static void put_run(const mt_terminal *terminal, const char *title, const mt_report *report) {
    const mt_gpu *gpu = report->lead;
    const char *rank = report->gpus.count > 1 ? mt_format(", rank %" PRId64, gpu->rank) : "";
    const char *when =
        mt_knows_phases(gpu) ? mt_format(" in %s", mt_when_words(gpu->moment.step, gpu->moment.phase)) : "";
    mt_put_cell(terminal, MT_BOLD, title, 8);
    fprintf(terminal->out, "%s%s: %s%s\n", mt_fitted(report->run, terminal->width - 60), rank,
            mt_size_words(gpu->moment.allocated), when);
    const char *training = mt_training_words(gpu);
    if (training)
        mt_put(terminal, MT_DIM, mt_format("%8s%s\n", "", training));
}

static void put_change(const mt_terminal *terminal, const char *name, mt_style style, int64_t before,
                       int64_t after) {
    mt_put_row_size(terminal, after - before, true);
    mt_put_cell(terminal, style, name, MT_ROLE_WIDTH);
    mt_put(terminal, MT_DIM,
           mt_format("%*s%*s", MT_SIZE_WIDTH, mt_size_words(before), MT_SIZE_WIDTH, mt_size_words(after)));
}

/* Savings reach left of an axis, and growth right. Bars are in whole cells, since block characters fill a
 * cell only from its left. */
static void put_signed_bar(const mt_terminal *terminal, int64_t change, int64_t largest) {
    int half = (terminal->width - 3 * MT_SIZE_WIDTH - MT_ROLE_WIDTH - 6) / 2;
    half = half < WIDEST_HALF_BAR ? half : WIDEST_HALF_BAR;
    int cells = (int)((double)mt_magnitude(change) / (double)mt_magnitude(largest) * half + 0.5);
    fprintf(terminal->out, "  %*s", change < 0 ? half - cells : half, "");
    mt_put(terminal, MT_GREEN, mt_bar(terminal, change < 0, cells));
    mt_put(terminal, MT_DIM, "|");
    mt_put(terminal, MT_RED, mt_bar(terminal, change > 0, cells));
}

static void put_roles(const mt_terminal *terminal, const mt_diff *diff) {
    const mt_moment *a = &diff->a->lead->moment, *b = &diff->b->lead->moment;
    mt_role order[MT_ROLES];
    size_t count = mt_rank_roles(diff->roles, order);
    if (count == 0)
        return;
    fputc('\n', terminal->out);
    mt_put(terminal, MT_BOLD,
           mt_format(" %*s  %-*s%*s%*s\n", MT_SIZE_WIDTH, "Change", MT_ROLE_WIDTH, "Role", MT_SIZE_WIDTH,
                     "First", MT_SIZE_WIDTH, "Second"));
    for (size_t i = 0; i < count; i++) {
        put_change(terminal, mt_roles[order[i]].name, MT_PLAIN, a->roles[order[i]], b->roles[order[i]]);
        put_signed_bar(terminal, diff->roles[order[i]], diff->roles[order[0]]);
        fputc('\n', terminal->out);
    }
    put_change(terminal, "total", MT_BOLD, a->allocated, b->allocated);
    fputc('\n', terminal->out);
}

void mt_print_diff_text(FILE *out, const mt_diff *diff) {
    mt_terminal terminal = mt_terminal_for(out);
    put_run(&terminal, "First", diff->a);
    put_run(&terminal, "Second", diff->b);
    if (diff->a->is_virtual || diff->b->is_virtual)
        mt_put_paragraph(&terminal, MT_DIM, MT_PREDICTION_NOTICE);
    fputc('\n', out);
    for (size_t i = 0; i < diff->explanation.count; i++)
        mt_put_paragraph(&terminal, i == 0 ? MT_BOLD : MT_PLAIN, diff->explanation.items[i]);
    mt_put_paragraph(&terminal, MT_PLAIN, mt_differences_sentence(diff));
    put_roles(&terminal, diff);
    mt_put_sites(&terminal, &diff->sites, true);
    mt_put_modules(&terminal, &diff->module_groups, true);
}

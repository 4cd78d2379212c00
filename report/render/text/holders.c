/* What holds the tensors. */
#include "report/render/text/parts.h"

/* A row is shown in the one-screen report if it has this part of the tensors. */
enum { TENSORS_IN_LEAST_ROW = 50, ROWS_LISTED = 30 };

static void put_row(const mt_terminal *terminal, const mt_holder *holder) {
    const char *remark = mt_holder_remark(holder);
    mt_put_named_row(terminal, holder->bytes, false, mt_holder_words(holder),
                     *remark ? mt_format("  %s", mt_fitted(remark, terminal->width / 2)) : "");
}

/* One row for each variable and way of holding. Free the items. */
static mt_holders by_variable(const mt_holders *holders) {
    mt_holders rows = {0};
    mt_keys keys = {0};
    MT_EACH(holder, *holders) {
        const uintptr_t key[] = {(uintptr_t)(holder->variable ? holder->variable : holder->path),
                                 holder->kind, (uintptr_t)holder->root.function};
        mt_holder *row = MT_ROW(rows, keys, key);
        if (!row->count) {
            *row = *holder;
            continue;
        }
        row->bytes += holder->bytes;
        row->path = row->path ? mt_common_path(row->path, holder->path) : NULL;
    }
    mt_keys_free(&keys);
    MT_SORT(rows, mt_largest_first);
    return rows;
}

void mt_put_holders_in_brief(const mt_terminal *terminal, const mt_gpu *gpu, size_t most) {
    mt_holders rows = by_variable(&gpu->holders);
    int64_t untraced = 0;
    MT_EACH(row, rows)
        untraced += row->kind == MT_HELD_BY_UNKNOWN ? row->bytes : 0;
    size_t shown = 0;
    MT_EACH(row, rows) {
        if (!row->path || shown == most || row->bytes < gpu->moment.allocated / TENSORS_IN_LEAST_ROW)
            continue;
        if (shown++ == 0)
            mt_put_heading(
                terminal, untraced ? mt_format("Largest holders (%s was not traced)", mt_size_words(untraced))
                                   : "Largest holders");
        put_row(terminal, row);
    }
    free(rows.items);
}

void mt_put_holders(const mt_terminal *terminal, const mt_gpu *gpu) {
    mt_put_heading(terminal, "Holders");
    if (gpu->holders.count == 0)
        mt_put_paragraph(
            terminal, MT_PLAIN,
            gpu->snapshot
                ? "A snapshot does not say what holds its tensors. Record the job with memtrace run to see "
                  "that."
                : "None is known. A search for holders needs PyTorch, and is off if MEMTRACE_HOLDERS=0.");
    int64_t rest = gpu->holders.count ? gpu->moment.allocated : 0;
    MT_EACH(holder, *MT_FIRST(gpu->holders, ROWS_LISTED)) {
        put_row(terminal, holder);
        rest -= holder->bytes;
    }
    if (rest > 0)
        mt_put_named_row(terminal, rest, false, mt_format("(%zu more)", gpu->holders.count - ROWS_LISTED),
                         "");
}

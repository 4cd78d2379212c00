/* The GPU in focus: its recent steps, and its latest peak by role, site and holder. */
#include "report/render/live/frame.h"

#include "base/words.h"
#include "report/render/terminal.h"

enum { MOST_ROWS = 8, ROOMY_WINDOW = 16, FIGURE_WIDTH = 12, LONGEST_NAME = 50, LEVELS = 8 };

static void draw_gap(mt_canvas *canvas) {
    if (mt_rows_left(canvas) >= ROOMY_WINDOW)
        mt_end_line(canvas);
}

static void draw_recent_steps(mt_canvas *canvas, const mt_live_gpu *gpu) {
    static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[LEVELS] = {"_", ".", ",", "-", "=", "+", "*", "#"};
    const mt_recent_peak *newest = gpu->recent.items;
    size_t count = mt_smaller(gpu->recent.count, (uint64_t)mt_higher(canvas->width - 2, 1));
    int64_t low = newest->bytes, high = low;
    for (size_t i = 0; i < count; i++) {
        low = newest[i].bytes < low ? newest[i].bytes : low;
        high = mt_higher(high, newest[i].bytes);
    }
    mt_draw(canvas, MT_INK_BOLD, "Peaks of steps %" PRIu64 " to %" PRIu64, newest[count - 1].step,
            newest->step);
    if (low == high)
        mt_draw(canvas, MT_INK_PLAIN, ": level at %s", mt_size((uint64_t)low).text);
    else
        mt_draw(canvas, MT_INK_PLAIN, ": %s to %s, last %s", mt_size((uint64_t)low).text,
                mt_size((uint64_t)high).text, mt_size((uint64_t)newest->bytes).text);
    mt_end_line(canvas);
    canvas->column += 2;
    while (count-- > 0) {
        int64_t level = (newest[count].bytes - low) * (LEVELS - 1) / mt_higher(high - low, 1);
        mt_draw(canvas, MT_INK_PLAIN, "%s", (canvas->has_blocks ? blocks : marks)[level]);
    }
    mt_end_line(canvas);
}

static void draw_entry(mt_canvas *canvas, int64_t bytes, const char *name, const char *remark) {
    mt_draw(canvas, MT_INK_PLAIN, "%*s  ", FIGURE_WIDTH, mt_size((uint64_t)bytes).text);
    int start = canvas->column, room = (int)mt_higher(canvas->width - start, 4);
    mt_draw(canvas, MT_INK_PLAIN, "%s  ", mt_fitted(name, room));
    canvas->column =
        (int)mt_higher(canvas->column, start + (room / 2 < LONGEST_NAME ? room / 2 : LONGEST_NAME));
    mt_draw(canvas, MT_INK_DIM, "%s", mt_printable(remark));
    mt_end_line(canvas);
}

/* Gives the rows that a list may take, if it is to leave as many for so many more. Where there is room for
 * only one, that shares the title's line. */
static size_t draw_list_title(mt_canvas *canvas, const char *noun, size_t count, int lists_after) {
    if (count == 0)
        return 0;
    draw_gap(canvas);
    int rows = (mt_rows_left(canvas) + lists_after) / (1 + lists_after) - 1;
    if (rows < 1) {
        mt_draw(canvas, MT_INK_BOLD, "Largest %-6s", noun);
        return 1;
    }
    mt_draw(canvas, MT_INK_BOLD, "Largest %ss", noun);
    mt_end_line(canvas);
    return mt_smaller(count, mt_smaller((uint64_t)rows, MOST_ROWS));
}

void mt_draw_roles(mt_canvas *canvas, const mt_live_gpu *gpu) {
    const mt_moment *peak = &gpu->peak;
    draw_gap(canvas);
    mt_draw(canvas, MT_INK_BOLD, "R%s", mt_live_gpu_words(gpu) + 1);
    if (peak->phase == MT_PHASE_SETUP)
        mt_draw(canvas, MT_INK_PLAIN, " at the peak of setup");
    else
        mt_draw(canvas, MT_INK_PLAIN, " at the peak of step %" PRIu64 ", %s", peak->step,
                mt_phase_names[peak->phase]);
    mt_draw(canvas, MT_INK_PLAIN, ": %s in tensors", mt_size((uint64_t)peak->allocated).text);
    mt_end_line(canvas);
    mt_draw_legend(canvas, gpu);
}

void mt_draw_focus(mt_canvas *canvas, const mt_live_gpu *gpu) {
    const mt_moment *peak = &gpu->peak;
    mt_draw_roles(canvas, gpu);
    if (gpu->recent.count > 1) {
        draw_gap(canvas);
        draw_recent_steps(canvas, gpu);
    }
    size_t rows = draw_list_title(canvas, "site", peak->sites.count, gpu->holders.count > 0);
    MT_EACH(row, *MT_FIRST(peak->sites, rows))
        draw_entry(canvas, row->bytes, mt_site_words(&row->site), mt_role_words(mt_main_role(row)));
    rows = draw_list_title(canvas, "holder", gpu->holders.count, 0);
    MT_EACH(row, *MT_FIRST(gpu->holders, rows))
        draw_entry(canvas, row->bytes, mt_holder_words(row), mt_holder_remark(row));
}

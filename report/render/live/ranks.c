/* The table of GPUs, each with a bar of its card, and the key to a bar. */
#include "report/render/live/frame.h"

#include "base/words.h"

#include <ctype.h>

/* A bar has the roles, and then these. */
enum { CACHE = MT_ROLES, BESIDE_TENSORS, OTHER_PROCESSES, PARTS };

enum { FIGURE_WIDTH = 11, SHORTEST_BAR = 14, LEGEND_WIDTH = 37, LEGEND_WORDS = 21 };

typedef struct {
    const char *title;
    size_t offset;  /* of its figure, in a GPU */
    int from_width; /* of the window */
} column;

static const column columns[] = {
    {"NOW", offsetof(mt_live_gpu, allocated), 66},
    {"RESERVED", offsetof(mt_live_gpu, reserved), 96},
    {"STEP PEAK", offsetof(mt_live_gpu, peak.allocated), 0},
    {"RUN PEAK", offsetof(mt_live_gpu, max_allocated), 77},
    {"CARD", offsetof(mt_live_gpu, capacity), 40},
    {0},
};

static int64_t bytes_of(const mt_moment *peak, int part) {
    int64_t bytes = part < MT_ROLES          ? peak->roles[part]
                    : part == CACHE          ? peak->cache
                    : part == BESIDE_TENSORS ? peak->libraries + peak->context + peak->unexplained
                                             : peak->other_processes;
    return mt_higher(bytes, 0);
}

static int by_layer(const void *a, const void *b) {
    return mt_roles[*(const int *)a].layer - mt_roles[*(const int *)b].layer;
}

static void order_parts(int order[PARTS]) {
    for (int part = 0; part < PARTS; part++)
        order[part] = part;
    qsort(order, MT_ROLES, sizeof *order, by_layer);
}

/* A role has its initial, which is small if an earlier role has the same. */
static int letter_of(int part) {
    if (part >= MT_ROLES)
        return "-+x"[part - MT_ROLES];
    int initial = toupper((unsigned char)*mt_roles[part].words);
    for (int earlier = 0; earlier < part; earlier++)
        if (toupper((unsigned char)*mt_roles[earlier].words) == initial)
            return tolower(initial);
    return initial;
}

static void draw_cells(mt_canvas *canvas, int part, int count) {
    for (int i = 0; i < count; i++) {
        if (part < MT_ROLES && canvas->has_role_colours && canvas->has_blocks)
            mt_draw(canvas, MT_INK_OF_ROLE + part, "█");
        else
            mt_draw(canvas, part < MT_ROLES ? MT_INK_OF_ROLE + part : MT_INK_DIM, "%c", letter_of(part));
    }
}

static void draw_bar(mt_canvas *canvas, const mt_live_gpu *gpu, int width) {
    int order[PARTS], drawn = 0;
    order_parts(order);
    double whole = 0, sum = 0;
    for (int part = 0; part < PARTS; part++)
        whole += (double)bytes_of(&gpu->peak, part);
    whole = whole > (double)gpu->capacity ? whole : (double)gpu->capacity;
    mt_draw(canvas, MT_INK_PLAIN, " [");
    for (int i = 0; i < PARTS && whole > 0; i++) {
        sum += (double)bytes_of(&gpu->peak, order[i]);
        int end = (int)((2 * sum * width + whole) / (2 * whole));
        draw_cells(canvas, order[i], end - drawn);
        drawn = end;
    }
    canvas->column += width - drawn;
    mt_draw(canvas, MT_INK_PLAIN, "]");
}

static void draw_row(mt_canvas *canvas, const mt_live_view *view, size_t place) {
    const mt_live_gpu *gpu = view->gpus.items[place];
    bool is_marked = place == view->focus && view->gpus.count > 1;
    int ink = is_marked ? MT_INK_BOLD : gpu->has_ended && view->is_running ? MT_INK_DIM : MT_INK_PLAIN;
    mt_draw(canvas, ink, "%c%4" PRId64 " %3s %7" PRIu64, is_marked ? '>' : ' ', gpu->rank,
            gpu->device == MT_HOST_DEVICE ? "cpu" : mt_format("%u", gpu->device), gpu->steps);
    for (const column *each = columns; each->title; each++) {
        int64_t bytes = *(const int64_t *)((const char *)gpu + each->offset);
        if (canvas->width >= each->from_width)
            mt_draw(canvas, ink, " %*s", FIGURE_WIDTH - 1, bytes < 0 ? "-" : mt_size((uint64_t)bytes).text);
    }
    if (canvas->width - canvas->column >= SHORTEST_BAR)
        draw_bar(canvas, gpu, canvas->width - canvas->column - 3);
    mt_end_line(canvas);
}

void mt_draw_ranks(mt_canvas *canvas, const mt_live_view *view, int rows) {
    rows = rows < mt_rows_left(canvas) ? rows : mt_rows_left(canvas);
    size_t count = mt_smaller(view->gpus.count, (uint64_t)mt_higher(rows - 1, 1));
    size_t first = mt_smaller(mt_less(view->focus, count / 2), view->gpus.count - count);
    mt_draw(canvas, MT_INK_DIM, " RANK GPU   STEPS");
    for (const column *each = columns; each->title; each++)
        if (canvas->width >= each->from_width)
            mt_draw(canvas, MT_INK_DIM, "%*s", FIGURE_WIDTH, each->title);
    if (count < view->gpus.count)
        mt_draw(canvas, MT_INK_DIM, "  (%zu of %zu)", count, view->gpus.count);
    mt_end_line(canvas);
    for (size_t place = first; place < first + count; place++)
        draw_row(canvas, view, place);
}

void mt_draw_legend(mt_canvas *canvas, const mt_live_gpu *gpu) {
    static const char *const beside_roles[] = {"allocator's cache", "context and libraries",
                                               "other processes"};
    int order[PARTS];
    order_parts(order);
    for (int i = 0; i < PARTS; i++) {
        int part = order[i];
        if (bytes_of(&gpu->peak, part) == 0)
            continue;
        if (canvas->column > 0 && canvas->column + LEGEND_WIDTH > canvas->width)
            mt_end_line(canvas);
        canvas->column += 2;
        draw_cells(canvas, part, 1);
        mt_draw(canvas, MT_INK_PLAIN, " %-*s %*s ", LEGEND_WORDS,
                part < MT_ROLES ? mt_roles[part].words : beside_roles[part - MT_ROLES], FIGURE_WIDTH - 1,
                mt_size((uint64_t)bytes_of(&gpu->peak, part)).text);
    }
    if (canvas->column > 0)
        mt_end_line(canvas);
}

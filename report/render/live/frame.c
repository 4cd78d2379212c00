#include "report/render/live/frame.h"

#include "base/words.h"
#include "report/render/sentences.h"
#include "report/render/terminal.h"

/* A window gives these parts of its rows to the alarms, and to the hosts. */
enum { ROWS_IN_ALARMS = 3, ROWS_IN_HOSTS = 12 };

/* A low window shows fewer ranks, so as to leave this many rows to the one in focus. */
enum { ROWS_FOR_FOCUS = 11, FEWEST_ROWS_FOR_RANKS = 5, LONGEST_NAME = 32 };

/* Any rows that are left over go to the roles of the other GPUs. */
enum { ROWS_FOR_ROLES = 7, MOST_IN_DETAIL = 16 };

const char *mt_live_gpu_words(const mt_live_gpu *gpu) {
    return gpu->device == MT_HOST_DEVICE ? mt_format("rank %" PRId64 ", CPU", gpu->rank)
                                         : mt_format("rank %" PRId64 ", GPU %u", gpu->rank, gpu->device);
}

static void draw_title(mt_canvas *canvas, const mt_live_view *view) {
    int64_t ranks = 0;
    for (size_t i = 0; i < view->gpus.count; i++)
        ranks += i == 0 || view->gpus.items[i]->rank != view->gpus.items[i - 1]->rank;
    mt_draw(canvas, MT_INK_BOLD, "%s", mt_fitted(view->run, LONGEST_NAME));
    if (ranks > 0) {
        const mt_live_gpu *gpu = view->gpus.items[view->focus];
        mt_draw(canvas, MT_INK_PLAIN, ": %s, %" PRId64, view->is_running ? "running" : "ended", ranks);
        if (view->world_size > ranks)
            mt_draw(canvas, MT_INK_PLAIN, " of %" PRId64, view->world_size);
        mt_draw(canvas, MT_INK_PLAIN, " rank%s", ranks > 1 || view->world_size > 1 ? "s" : "");
        if (gpu->name)
            mt_draw(canvas, MT_INK_PLAIN, ", %s", mt_printable(gpu->name));
    }
    mt_end_line(canvas);
    if (ranks > 0 && view->gpus.items[view->focus]->is_virtual)
        mt_draw_wrapped(canvas, MT_INK_DIM, 1, MT_PREDICTION_NOTICE);
}

static void draw_host(mt_canvas *canvas, const mt_live_host *host, bool is_named) {
    const mt_host_figures *now = &host->now;
    mt_draw(canvas, MT_INK_BOLD, "Host RAM");
    if (is_named && host->hostname)
        mt_draw(canvas, MT_INK_BOLD, " on %s", mt_fitted(host->hostname, LONGEST_NAME));
    mt_draw(canvas, MT_INK_PLAIN, ": %s", mt_size((uint64_t)now->total).text);
    if (now->limit > 0)
        mt_draw(canvas, MT_INK_PLAIN, " of %s, with %s free", mt_size((uint64_t)now->limit).text,
                mt_size((uint64_t)now->room).text);
    if (now->shared > now->total / 100)
        mt_draw(canvas, MT_INK_PLAIN, "; %s shared", mt_size((uint64_t)now->shared).text);
    if (now->pinned > now->total / 100)
        mt_draw(canvas, MT_INK_PLAIN, "; %s pinned", mt_size((uint64_t)now->pinned).text);
    mt_end_line(canvas);
}

void mt_draw_frame(mt_canvas *canvas, const mt_live_view *view) {
    draw_title(canvas, view);
    mt_draw_alarms(canvas, view, canvas->height / ROWS_IN_ALARMS);
    if (view->gpus.count == 0) {
        mt_draw_wrapped(canvas, MT_INK_PLAIN, mt_rows_left(canvas),
                        view->deaths.count ? "The job recorded no tensor."
                                           : "Waiting for the job's first tensor.");
        return;
    }
    int hosts = (int)mt_smaller(view->hosts.count, (uint64_t)mt_higher(canvas->height / ROWS_IN_HOSTS, 1));
    mt_draw_ranks(canvas, view,
                  (int)mt_higher(mt_rows_left(canvas) - hosts - ROWS_FOR_FOCUS, FEWEST_ROWS_FOR_RANKS));
    for (int i = 0; i < hosts; i++)
        draw_host(canvas, &view->hosts.items[i], view->hosts.count > 1);
    mt_draw_focus(canvas, view->gpus.items[view->focus]);
    for (size_t i = 0; i < view->gpus.count && i < MOST_IN_DETAIL && mt_rows_left(canvas) >= ROWS_FOR_ROLES;
         i++)
        if (i != view->focus)
            mt_draw_roles(canvas, view->gpus.items[i]);
}

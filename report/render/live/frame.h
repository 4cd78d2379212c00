/* One frame of `memtrace top`. docs/top.md explains it. */
#pragma once

#include "report/model/live.h"
#include "report/render/live/canvas.h"

void mt_draw_frame(mt_canvas *canvas, const mt_live_view *view);

/* Its parts. Each takes at most so many rows, or else what the canvas has left. */
void mt_draw_alarms(mt_canvas *canvas, const mt_live_view *view, int rows);
void mt_draw_ranks(mt_canvas *canvas, const mt_live_view *view, int rows);
void mt_draw_roles(mt_canvas *canvas, const mt_live_gpu *gpu);
void mt_draw_focus(mt_canvas *canvas, const mt_live_gpu *gpu);

/* The key to a GPU's bar, with the size of each part. */
void mt_draw_legend(mt_canvas *canvas, const mt_live_gpu *gpu);

/* "rank 1, GPU 1" */
const char *mt_live_gpu_words(const mt_live_gpu *gpu);

/* From a RUN that is still being written to the live view. A refresh reads only what is new. */
#pragma once

#include "report/model/live.h"

typedef struct mt_live mt_live;

mt_live *mt_new_live(const char *run);

/* The view lasts as long as `live`, and its GPUs until the next refresh. */
const mt_live_view *mt_refresh_live(mt_live *live);

/* By so many GPUs, as far as there are any. Until the first move, the focus is on the one most in trouble. */
void mt_move_focus(mt_live *live, int64_t by);

void mt_live_free(mt_live *live);

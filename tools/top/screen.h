/* The live view in a terminal, by ncurses. */
#pragma once

#include "report/assembly/live.h"

/* Until the user quits or a signal comes. False at once if the terminal cannot be drawn on. */
bool mt_show_on_screen(mt_live *live, const mt_live_view *view);

#pragma once

#include <curses.h>

/* Starts ncurses on the standard streams. NULL if the terminal is dumb, or this host can describe none. */
SCREEN *mt_open_screen(void);

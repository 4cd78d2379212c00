#include "tools/top/screen.h"

#include "base/clock.h"
#include "report/render/live/frame.h"
#include "report/render/terminal.h"
#include "tools/top/terminfo.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { MILLISECONDS_BETWEEN_FRAMES = 1000, RANKS_IN_A_PAGE = 10, ROWS_TO_SPARE_FOR_KEYS = 8 };

/* The colours of an xterm from 16 on are a cube. */
enum { FIRST_IN_CUBE = 16, CUBE_SIDE = 6, COLOURS_WITH_CUBE = 256 };

static volatile sig_atomic_t stop_signal;

static void note_stop(int number) {
    stop_signal = number;
}

static void catch_stops(void) {
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++)
        sigaction(stops[i], &(struct sigaction){.sa_handler = note_stop}, NULL);
}

/* Of "#rrggbb". The cube's levels are 0, and then from 95 in steps of 40. */
static short nearest_in_cube(const char *colour) {
    long rgb = strtol(colour + 1, NULL, 16), place = 0;
    for (int shift = 16; shift >= 0; shift -= 8) {
        long level = rgb >> shift & 0xff;
        place = place * CUBE_SIDE + (level < 48 ? 0 : level < 115 ? 1 : (level - 35) / 40);
    }
    return (short)(FIRST_IN_CUBE + place);
}

/* Each ink has the pair of its own number, and one that is not set stays plain. Says whether roles have
 * colours. */
static bool choose_colours(void) {
    if (!mt_terminal_for(stdout).has_colour || !has_colors() || start_color() != OK ||
        use_default_colors() != OK)
        return false;
    init_pair(MT_INK_ALARM, COLOR_RED, -1);
    for (mt_role role = 0; role < MT_ROLES && COLORS == COLOURS_WITH_CUBE; role++)
        init_pair((short)(MT_INK_OF_ROLE + role), nearest_in_cube(mt_roles[role].colour), -1);
    return COLORS == COLOURS_WITH_CUBE;
}

static void put(mt_canvas *canvas, int ink, const char *text, int size) {
    attr_t weight = ink == MT_INK_BOLD || ink == MT_INK_ALARM ? A_BOLD : ink == MT_INK_DIM ? A_DIM : A_NORMAL;
    bool is_coloured = ink == MT_INK_ALARM ? COLORS > 0 : ink >= MT_INK_OF_ROLE && canvas->has_role_colours;
    attr_set(weight, (short)(is_coloured ? ink : 0), NULL);
    mvaddnstr(canvas->row, canvas->column, text, size);
}

static void paint(mt_canvas canvas, const mt_live_view *view) {
    bool names_keys = LINES > ROWS_TO_SPARE_FOR_KEYS;
    canvas.width = COLS;
    canvas.height = LINES - names_keys;
    erase();
    mt_draw_frame(&canvas, view);
    if (names_keys) {
        canvas.row = canvas.height++;
        canvas.column = 0;
        mt_draw(&canvas, MT_INK_DIM, "q: quit%s", view->gpus.count > 1 ? "   up, down: choose a GPU" : "");
    }
    refresh();
}

/* False to quit. */
static bool obey_keys(mt_live *live) {
    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            return false;
        if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
            mt_move_focus(live, key == KEY_PPAGE ? -RANKS_IN_A_PAGE : -1);
        if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
            mt_move_focus(live, key == KEY_NPAGE ? RANKS_IN_A_PAGE : 1);
        if (key == KEY_RESIZE || key == ('L' & 0x1f))
            clearok(curscr, TRUE);
    }
    return true;
}

/* Until a key, a signal or that time. False if the terminal has gone. */
static bool rest(int64_t until) {
    struct pollfd ends[] = {{STDOUT_FILENO, 0, 0}, {STDIN_FILENO, POLLIN, 0}};
    poll(ends, 2, (int)mt_higher(until - mt_milliseconds(), 0));
    return !((ends[0].revents | ends[1].revents) & (POLLHUP | POLLERR | POLLNVAL));
}

/* Where the input is no terminal, as under `sh -c 'memtrace top &'`, keys come from the one being drawn on.
 */
static bool find_keyboard(void) {
    return isatty(STDIN_FILENO) || dup2(STDOUT_FILENO, STDIN_FILENO) >= 0;
}

bool mt_show_on_screen(mt_live *live, const mt_live_view *view) {
    catch_stops();
    SCREEN *screen = find_keyboard() ? mt_open_screen() : NULL;
    if (!screen)
        return false;
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    curs_set(0);
    const mt_canvas canvas = {
        .has_blocks = mt_terminal_for(stdout).has_blocks, .has_role_colours = choose_colours(), .put = put};
    int64_t due = mt_milliseconds() + MILLISECONDS_BETWEEN_FRAMES;
    do {
        if (mt_milliseconds() >= due) {
            view = mt_refresh_live(live);
            due = mt_milliseconds() + MILLISECONDS_BETWEEN_FRAMES;
        }
        paint(canvas, view);
    } while (!stop_signal && rest(due) && !stop_signal && obey_keys(live));
    endwin();
    delscreen(screen);
    if (stop_signal && stop_signal != SIGINT && signal(stop_signal, SIG_DFL) != SIG_ERR)
        raise(stop_signal);
    return true;
}

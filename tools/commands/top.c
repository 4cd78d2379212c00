#include "base/progress.h"
#include "report/render/live/frame.h"
#include "report/render/terminal.h"
#include "report/runs/packed.h"
#include "report/runs/run.h"
#include "tools/arguments.h"
#include "tools/top/running_jobs.h"
#include "tools/top/screen.h"

#include <sys/resource.h>
#include <unistd.h>

enum { OPTION_ONCE };

/* So many that nothing is left out. */
enum { ROWS_OF_A_STREAM = 1 << 24 };

static const mt_option options[] = {
    [OPTION_ONCE] = {"once", 0, NULL, "print one frame as plain text, as when the output is no terminal"},
    {0},
};

typedef struct {
    mt_canvas canvas;
    int row, column; /* that the stream has reached */
} printer;

static void print(mt_canvas *canvas, int ink, const char *text, int size) {
    (void)ink;
    printer *stream = (printer *)canvas;
    for (; stream->row < canvas->row; stream->row++, stream->column = 0)
        putchar('\n');
    printf("%*s%.*s", canvas->column - stream->column, "", size, text);
    stream->column = canvas->column + mt_columns(mt_format("%.*s", size, text));
}

static void print_frame(const mt_live_view *view) {
    mt_terminal terminal = mt_terminal_for(stdout);
    printer stream = {.canvas = {terminal.width, ROWS_OF_A_STREAM, terminal.has_blocks, .put = print}};
    mt_draw_frame(&stream.canvas, view);
    putchar('\n');
}

/* Each trace stays open, with its tables' files. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* An empty folder is worth a wait, but only on a screen. */
static mt_error measure_run(const char *folder, bool may_wait, uint64_t *bytes) {
    mt_paths traces = {0};
    bool waits = may_wait && mt_traces_in(folder, &traces) && traces.count == 0 &&
                 !mt_explain_packed_folder(folder, false) && !mt_explain_lost_preload(folder);
    traces.count = 0;
    mt_error error = waits ? NULL : mt_find_traces(folder, &traces);
    MT_EACH_POINTER(trace, traces)
        *bytes += mt_file_size(trace);
    free((void *)traces.items);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count > 1)
        return mt_usage_error(&mt_top_subcommand, "top takes one run, or none");
    const char *folder = arguments->operands[0];
    bool is_live = !arguments->values[OPTION_ONCE] && isatty(STDOUT_FILENO);
    uint64_t bytes = 0;
    mt_error error = folder ? NULL : mt_find_running_job(&folder);
    if (error || (error = measure_run(folder, is_live, &bytes)))
        return error;
    allow_many_files();
    mt_live *live = mt_new_live(folder);
    mt_begin_progress("Reading the run", bytes);
    const mt_live_view *view = mt_refresh_live(live);
    mt_end_progress();
    if (view->gpus.count == 0 && view->errors.count > 0) {
        error = view->errors.items[0];
    } else if (!is_live || !mt_show_on_screen(live, view)) {
        print_frame(view);
        if (is_live)
            fputs("memtrace: this terminal is not known, so that is one frame. For a live view, set TERM and "
                  "install "
                  "its terminfo entry, as with apt install ncurses-base.\n",
                  stderr);
    }
    mt_live_free(live);
    return error;
}

const mt_subcommand mt_top_subcommand = {
    .name = "top",
    .usage = "[RUN] [--once]",
    .summary = "Watch a running job's memory in the terminal",
    .examples = {"memtrace top", "memtrace top out --once"},
    .options = options,
    .run = run,
};

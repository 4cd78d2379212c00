#include "base/progress.h"
#include "report/index/table.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { ROWS = 4 << 20 };

static long resident_bytes(void) {
    char text[128] = "", *second;
    int file = open("/proc/self/statm", O_RDONLY);
    cr_assert_gt(read(file, text, sizeof text - 1), 0);
    close(file);
    strtol(text, &second, 10);
    return strtol(second, NULL, 10) * getpagesize();
}

/* Returns the memory that it took. */
static long fill_and_check_a_table(void) {
    mt_tables tables = {0};
    MT_TABLE(uint64_t) list = {0};
    long before = resident_bytes();
    for (uint64_t row = 0; row < ROWS; row++)
        *MT_ADD_ROW(&tables, list) = row * row;
    size_t wrong = 0;
    for (uint64_t row = 0; row < ROWS; row++) {
        mt_note_use(&tables, sizeof row);
        wrong += list.items[row] != row * row;
    }
    long taken = resident_bytes() - before;
    mt_tables_free(&tables);
    cr_assert_eq(wrong, 0);
    return taken;
}

Test(table, keeps_its_rows_out_of_memory) {
    cr_assert_lt(fill_and_check_a_table(), (long)(ROWS * sizeof(uint64_t) / 4));
}

Test(table, stays_in_memory_where_there_is_no_temporary_folder) {
    setenv("TMPDIR", "/nowhere", 1);
    cr_assert_gt(fill_and_check_a_table(), (long)(ROWS * sizeof(uint64_t) / 2));
}

Test(progress, shows_on_a_terminal_after_a_second_and_is_then_erased) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK), saved = dup(STDERR_FILENO);
    cr_assert(grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    dup2(open(ptsname(terminal), O_WRONLY | O_NOCTTY), STDERR_FILENO);
    setenv("TERM", "xterm", 1);
    mt_begin_progress("Reading", 99);
    usleep(1100000);
    mt_advance_progress(50);
    mt_end_progress();
    dup2(saved, STDERR_FILENO);
    char shown[128] = "";
    for (size_t length = 0, tries = 0; !strstr(shown, "%\r\033[K") && tries < 1000; tries++, usleep(1000)) {
        ssize_t got = read(terminal, shown + length, sizeof shown - 1 - length);
        length += got > 0 ? (size_t)got : 0;
    }
    cr_assert_str_eq(shown, "\r\033[KReading [##########          ] 50%\r\033[K");
}

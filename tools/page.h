/* --html: gives the page as much of each run as fits its size, and writes it. */
#pragma once

#include "report/model/model.h"
#include "tools/arguments.h"

/* Before the runs are read. The path is NULL if no page is wanted. */
mt_error mt_check_page_path(const char *path, bool with_json);

mt_error mt_write_report_page(const char *path, mt_report *report);

/* The diff is that of the two reports. */
mt_error mt_write_diff_page(const char *path, mt_report *a, mt_report *b, const mt_diff *diff);

/* The command's last line. Beside JSON it goes to standard error. */
void mt_say_where_page_is(const char *path, bool with_json);

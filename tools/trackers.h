/* Each step's peak by role, for experiment trackers. docs/trackers.md describes the files. */
#pragma once

#include "report/model/model.h"
#include "tools/output.h"

/* Their argument is the report. */
mt_file_writer mt_export_csv, mt_export_tensorboard;

/* Checks that a path can be a log folder, before the work is done. */
mt_error mt_check_log_folder(const char *folder);

/* Makes the folder, and names this run's event file in it. Only an export of the same run has that name. */
mt_error mt_prepare_event_file(const char *folder, const mt_report *report, const char **path);

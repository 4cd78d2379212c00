/* A run in other tools' formats, a file for each. docs/exports.md describes them.
 *
 * Some are too long to be a model in memory, so each asks analysis for what it needs as it writes. */
#pragma once

#include "base/text.h"
#include "report/model/model.h"

#include <stdio.h>

/* Every GPU of the report. */
mt_error mt_export_perfetto(FILE *out, mt_report *report);

/* The report's leading GPU. */
mt_error mt_export_snapshot(FILE *out, mt_report *report);
mt_error mt_export_folded(FILE *out, mt_report *report);

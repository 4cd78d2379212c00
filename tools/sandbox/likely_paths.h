/* Guesses where a command will write. Not every folder can have a layer, and these must. A wrong guess makes
 * a write fail; it never lets one out. */
#pragma once

#include "report/runs/run.h"

/* Absolute, with no links, and existing. Free its items. */
mt_paths mt_likely_paths(char **command);

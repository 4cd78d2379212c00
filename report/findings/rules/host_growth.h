/* The finding host_growth: tensors that pile up, and memory that rises though no tensor explains it. */
#pragma once

#include "report/query/hosts/tensors.h"

typedef MT_LIST(const char *) mt_notes;

/* Sets each process's unexplained growth. A queue that is still filling gets a note, and no finding. */
mt_error mt_find_host_growth(mt_machine *machine, mt_findings *findings, mt_notes *notes);

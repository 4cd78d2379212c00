#pragma once

#include "report/model/model.h"
#include "report/render/terminal.h"

/* How many findings to show, and for each how many cures, and as many that would be futile. */
typedef struct {
    size_t findings, advice;
} mt_findings_room;

/* Of the findings that there is room for, prints either the urgent ones or the rest. */
void mt_put_findings(const mt_terminal *terminal, const mt_report *report, mt_findings_room room,
                     bool are_urgent);

/* Prints one finding, with all its advice. */
void mt_put_finding(const mt_terminal *terminal, const mt_report *report, const mt_finding *finding);

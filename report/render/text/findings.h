#pragma once

#include "report/model/finding.h"
#include "report/render/terminal.h"

/* The most to show. Each finding has that much advice, and as much on what will not help. */
typedef struct {
    size_t findings, advice;
} mt_findings_room;

/* Of the first findings, those that are urgent, or the rest. Imbalance is left to the lines on ranks. */
void mt_put_findings(const mt_terminal *terminal, const mt_report *report, mt_findings_room room,
                     bool are_urgent);

/* With all its advice. */
void mt_put_finding(const mt_terminal *terminal, const mt_report *report, const mt_finding *finding);

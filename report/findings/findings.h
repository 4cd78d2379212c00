/* Runs the rules, and puts what they find in order. Call these in the order in which they are declared. */
#pragma once

#include "report/findings/peak_window/peak_window.h"
#include "report/query/hosts/tensors.h"

/* Adds the findings about a GPU's last OOM. Needs the moment at it, with its segments. */
void mt_explain_last_oom(mt_gpu *gpu);

/* Adds the findings about a GPU's peak. */
void mt_apply_rules(const mt_peak_window *window, mt_gpu *gpu);

/* What the rules for one host read and write. Set the first three fields, and free the notes. */
typedef struct {
    mt_machine *machine;
    const mt_host_logs *all_logs; /* of every host */
    mt_findings *findings;
    mt_sentences notes; /* what is worth knowing, but is no finding */
    uint64_t killed_at; /* 0 if no process was killed */
} mt_host_search;

/* Also settles each log's ending and each process's unexplained growth. */
mt_error mt_apply_host_rules(mt_host_search *search);

/* Fills in the report's one list: the findings of its devices and hosts, and those that compare ranks. */
void mt_rank_findings(mt_report *report);

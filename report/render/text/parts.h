/* The parts from which the texts are put together. */
#pragma once

#include "report/model/verdict.h"
#include "report/render/sentences.h"
#include "report/render/terminal.h"

enum { MT_SIZE_WIDTH = 12, MT_ROLE_WIDTH = 17, MT_ROW_START = MT_SIZE_WIDTH + 3 };

void mt_put_heading(const mt_terminal *terminal, const char *heading);

/* An indented size, right-aligned, that begins a row. */
void mt_put_row_size(const mt_terminal *terminal, int64_t bytes, bool is_signed);

/* A whole row: a size, the user's name for something, and a dim remark. */
void mt_put_named_row(const mt_terminal *terminal, int64_t bytes, bool is_signed, const char *name,
                      const char *remark);

/* A whole row: a size, a name, its percentage of `total`, and a bar whose full width stands for `longest`. */
void mt_put_share_row(const mt_terminal *terminal, int64_t bytes, const char *name, int64_t total,
                      int64_t longest);

/* The leading GPU's moment, and mt_put_facts. */
void mt_put_headline(const mt_terminal *terminal, const mt_report *report);

/* What the job did, and how it was set up. */
void mt_put_facts(const mt_terminal *terminal, const mt_gpu *gpu);

/* The leading GPU's caveats, in that style unless they are grave. */
void mt_put_caveats(const mt_terminal *terminal, const mt_report *report, mt_style style);

void mt_put_stacks(const mt_terminal *terminal, const mt_stacks *stacks);

/* Tables of the first few rows, with their headings. */
void mt_put_sites(const mt_terminal *terminal, const mt_site_rows *sites, bool is_signed);
void mt_put_modules(const mt_terminal *terminal, const mt_module_rows *groups, bool is_signed);
void mt_put_tensors(const mt_terminal *terminal, const mt_tensor_rows *tensors);

/* How many findings to show, and for each how many cures, and as many that would be futile. */
typedef struct {
    size_t findings, advice;
} mt_findings_room;

/* Of the findings that there is room for, prints either the urgent ones or the rest. */
void mt_put_findings(const mt_terminal *terminal, const mt_report *report, mt_findings_room room,
                     bool are_urgent);

/* Prints one finding, with all its advice. */
void mt_put_finding(const mt_terminal *terminal, const mt_report *report, const mt_finding *finding);

/* The rows that follow the roles, and add up with them to nvidia-smi's figure. */
void mt_put_overhead(const mt_terminal *terminal, const mt_gpu *gpu);

/* Rows that go under the cache's own, if it is divided among streams or pools. */
void mt_put_cache_groups(const mt_terminal *terminal, const mt_moment *moment);

void mt_put_fullest(const mt_terminal *terminal, const mt_report *report, const mt_gpu *gpu);

/* By variable, in at most that many rows; and by path. */
void mt_put_holders_in_brief(const mt_terminal *terminal, const mt_gpu *gpu, size_t most);
void mt_put_holders(const mt_terminal *terminal, const mt_gpu *gpu);

void mt_put_libraries(const mt_terminal *terminal, const mt_gpu *gpu);
void mt_put_segments(const mt_terminal *terminal, const mt_gpu *gpu);

/* For a report that has a host. */
void mt_put_host_in_brief(const mt_terminal *terminal, const mt_report *report);
void mt_put_host(const mt_terminal *terminal, const mt_report *report, bool with_processes);

/* For a job that does not fit: its cures and plans, or why there are none. */
void mt_put_ways_forward(const mt_terminal *terminal, const mt_verdict *verdict);

/* What `fit --vary` found, and the need at each value. */
void mt_put_variation(const mt_terminal *terminal, const mt_verdict *verdict);

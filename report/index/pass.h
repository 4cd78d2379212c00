/* The pass that reads a trace's events and hands each to the tables that it concerns. */
#pragma once

#include "report/index/index.h"

typedef struct mt_pass mt_pass;

mt_pass *mt_begin_pass(mt_index *index);

/* Reads as far as the trace was when it was last opened or refreshed. The tables can then be queried. */
void mt_resume_pass(mt_pass *pass);
mt_read_status mt_pass_status(const mt_pass *pass);

/* Seals the tables, and frees the pass. */
void mt_end_pass(mt_pass *pass);

/* For a pass that is given up. NULL is allowed. */
void mt_pass_free(mt_pass *pass);

/* What the report's text and the diff's share. Returned text is interned. */
#pragma once

#include "report/model/model.h"
#include "report/render/terminal.h"

enum { MT_SIZE_WIDTH = 12, MT_ROLE_WIDTH = 17 };

void mt_put_prediction_notice(const mt_terminal *terminal);
void mt_put_heading(const mt_terminal *terminal, const char *heading);

/* An indented size, right-aligned, that begins a row. */
void mt_put_row_size(const mt_terminal *terminal, int64_t bytes, bool is_signed);

/* A whole row: a size, the user's name for something, and a dim remark. */
void mt_put_named_row(const mt_terminal *terminal, int64_t bytes, bool is_signed, const char *name,
                      const char *remark);

void mt_put_stacks(const mt_terminal *terminal, const mt_stacks *stacks);

/* Tables of the first few rows, with their headings. */
void mt_put_sites(const mt_terminal *terminal, const mt_site_rows *sites, bool is_signed);
void mt_put_modules(const mt_terminal *terminal, const mt_module_rows *groups, bool is_signed);
void mt_put_tensors(const mt_terminal *terminal, const mt_tensor_rows *tensors);

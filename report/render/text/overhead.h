/* The text for what a process holds beside its tensors. */
#pragma once

#include "report/render/text/parts.h"

/* The rows that follow the roles, and add up with them to nvidia-smi's figure. */
void mt_put_overhead(const mt_terminal *terminal, const mt_gpu *gpu);

void mt_put_libraries(const mt_terminal *terminal, const mt_gpu *gpu);
void mt_put_segments(const mt_terminal *terminal, const mt_gpu *gpu);

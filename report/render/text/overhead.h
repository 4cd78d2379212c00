/* The text for what a process holds beside its tensors. */
#pragma once

#include "report/render/text/parts.h"

/* The rows that go on from the roles to nvidia-smi's figure. */
void mt_put_overhead(const mt_terminal *terminal, const mt_gpu *gpu);

void mt_put_libraries(const mt_terminal *terminal, const mt_gpu *gpu);
void mt_put_segments(const mt_terminal *terminal, const mt_gpu *gpu);
